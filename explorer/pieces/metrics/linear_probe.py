"""Whether a forgotten class can still be read from the features."""

import warnings

import numpy as np

from explorer import sampling
from explorer.pieces.engine_types import Audit, Examined
from explorer.pieces.metric import register_metric
from explorer.pieces.task_kinds import IMAGES

MIN_LEAD = 10.0  # points by which the original must beat the retrained model, or the probe shows nothing


def excess(examined: Examined) -> float | None:
    own = examined.values["probe"]
    return None if own is None or examined.retrained is None else own - examined.retrained.values["probe"]


def is_informative(audit: Audit) -> bool:
    original, retrained = audit.value(probe_recall, "original"), audit.value(probe_recall, "retrained")
    return original is None or (retrained is not None and original - retrained >= MIN_LEAD)


@register_metric(
    "probe",
    "Linear probe",
    needs=("model",),
    position=7,
    tasks=(IMAGES,),
    recovers="a linear probe reads",
    is_informative=is_informative,
    key="probe.{model}",
    facts={"probe.excess": excess},
)
def probe_recall(examined: Examined) -> float | None:
    """The percentage of forget-test samples that a new linear head on the frozen features gets right.

    Where samples are forgotten there is no probe, since their classes are meant to stay.
    """
    from sklearn import exceptions, linear_model, pipeline, preprocessing

    forget, retain, held_out = examined.forget_train, examined.retain_train, examined.forget_test
    if not len(held_out.labels):
        return None
    limit = np.bincount(retain.labels).max() * len(set(forget.labels))  # no more of a forgotten class than of another
    fitted_on = forget.joined([forget[sampling.stratified(forget.labels, limit)], retain])
    regression = linear_model.LogisticRegression(class_weight="balanced", max_iter=100)
    with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):  # all get the same budget
        probe = pipeline.make_pipeline(preprocessing.StandardScaler(), regression)
        probe.fit(fitted_on.features, fitted_on.labels)
    return 100 * float(np.mean(probe.predict(held_out.features) == held_out.labels))
