"""MIA efficacy, by SalUn's attack (Fan et al., arXiv 2310.12508)."""

from dataclasses import replace

import numpy as np

from explorer import sampling
from explorer.pieces.engine_types import Audit, Examined, Predictions
from explorer.pieces.metric import METRICS, Column, register_metric
from explorer.pieces.metrics.attack_auc import beats_chance, loss_attack
from explorer.pieces.task_kinds import IMAGES
from explorer.sampling import are_distinct


def tells_members(examined: Examined) -> bool:
    original, retrained = examined.original, examined.retrained
    if retrained is None:
        return beats_chance(loss_attack(original.retain_train, original.retain_test))
    samples = len(examined.forget_train.labels)
    return are_distinct(original.values["mia_efficacy"], retrained.values["mia_efficacy"], samples)


def is_informative(audit: Audit) -> bool:
    if (retrained := audit.value(mia_efficacy, "retrained")) is None:
        return bool(audit.read("mia.non_members_informative"))
    return are_distinct(audit.value(mia_efficacy, "original"), retrained, audit.sizes.forget_train)


@register_metric(
    "mia_efficacy",
    "MIA efficacy",
    needs=("model",),
    position=4,
    tasks=(IMAGES,),
    column=Column("mia_efficacy", "MIA", "forgetting"),
    is_informative=is_informative,
    key="mia.non_members.{model}",
    facts={"mia.non_members_informative": tells_members, "mia.attack": lambda _: "confidence"},
    is_in=lambda audit: audit.attack == "confidence",
)
def mia_efficacy(examined: Examined) -> float:
    """The percentage of forget-train samples that SalUn's attack takes for unseen data. It is a support vector
    classifier on the true class's probability, fitted on retain-train against as many retain-test samples.
    """
    from sklearn.svm import SVC

    def probabilities(predictions: Predictions, limit: int) -> np.ndarray:
        return np.exp(-predictions.losses[sampling.stratified(predictions.labels, limit)])[:, None]

    count = min(len(examined.retain_train.labels), len(examined.retain_test.labels))
    examples = np.concatenate([probabilities(examined.retain_train, count), probabilities(examined.retain_test, count)])
    attack = SVC(C=3, gamma="auto", kernel="rbf").fit(examples, np.repeat([1, 0], count))
    return 100 * float(np.mean(attack.predict(np.exp(-examined.forget_train.losses)[:, None]) == 0))


_HELP = (
    "The percentage of forget-train samples that a logistic regression on the loss takes for unseen data. Older audits "
    "have this in the place of MIA efficacy, also in their average gap."
)
_STORED_ONLY = replace(
    mia_efficacy, measure=lambda _: None, column=None, facts={}, is_in=lambda audit: audit.attack == "loss"
)
METRICS.add(replace(_STORED_ONLY, name="loss_attack", label="Loss attack", help=_HELP))
