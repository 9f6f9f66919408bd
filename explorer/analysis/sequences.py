"""Several classes, at once or one request after another: each class's own accuracy along the way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.analysis.series import group
from explorer.analysis.trajectories import Curve, curves
from explorer.records.runs import Run


def by_forget_set(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Return the runs that forget several classes, sequences first."""
    several = [run for run in runs if len(run.spec.forget_set.classes) > 1 and run.spec.task.has_test_split]
    several.sort(key=lambda run: (not run.sequence, run.forget_name))
    return {name: [run for run in several if run.forget_name == name] for name in (run.forget_name for run in several)}


def request_boundaries(run: Run) -> list[int]:
    """Return the steps after which a further request begins."""
    epochs = len(run.spec.plan)
    return np.cumsum(run.epoch_steps)[epochs - 1 : -1 : epochs].tolist()


def class_curves(runs: Sequence[Run], by_class: pd.DataFrame, label: int) -> list[Curve]:
    return curves(group(runs), by_class[by_class.label == label].drop(columns="label"))


@dataclass(frozen=True)
class Recovery:
    """How a class of an earlier request fared during the later ones, as a mean over a series' seeds."""

    forget_set: str
    series: str
    name: str
    after_its_request: float
    at_the_end: float

    @property
    def regained(self) -> float:
        return self.at_the_end - self.after_its_request


def recoveries(runs: Sequence[Run], by_class: pd.DataFrame) -> list[Recovery]:
    cases = []
    for name, own in by_forget_set([run for run in runs if run.final and not run.stopped_by]).items():
        for request, step in zip(own[0].spec.forget_set.requests, request_boundaries(own[0]), strict=False):
            for label in request:
                cases += [
                    Recovery(name, curve.series.label, own[0].classes[label], *curve.mean.accuracy.iloc[[at, -1]])
                    for curve in class_curves(own, by_class, label)
                    if (at := curve.mean.index.get_indexer([step])[0]) >= 0
                ]
    return cases
