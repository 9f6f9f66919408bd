"""What did the forgetting: the weights, or BatchNorm's running statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

import pandas as pd

from explorer.analysis.series import across_originals, group
from explorer.records.runs import Run

NOTICEABLE = 2.0  # points of accuracy
_PARTS = {"Original": "original", "Weights only": "weights_only", "Statistics only": "statistics_only", "Both": "final"}


def ablation_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Return mean accuracies with the change in the weights alone, in the statistics alone, and in both."""
    rows = []
    for series in group([run for run in runs if run.weights_only]):
        for label, part in _PARTS.items():
            figures = [getattr(run, part) for run in series.runs]
            forget, retain = mean(end.forget for end in figures), mean(end.retain for end in figures)
            rows.append((series.label, label, forget, retain))
    return pd.DataFrame(rows, columns=["series", "part", "forget", "retain"])


@dataclass(frozen=True)
class MeanAblation:
    """Forget accuracies, averaged over the orders."""

    original: float
    weights_only: float
    statistics_only: float
    both: float

    def most(self, alone: float) -> bool:
        """Return whether a half of the change gives more than half of the fall."""
        return self.original - alone > (self.original - self.both) / 2


def can_be_averaged(runs: Sequence[Run]) -> bool:
    """Return whether one average can speak for these runs."""
    budgets = (run.match.match_forget if run.match else run.spec.lr for run in runs)
    pooled = across_originals(runs)
    setups = (
        (pooled or run.provenance.base, run.forget_name, run.spec.batchnorm, run.spec.method_name) for run in runs
    )
    return len(set(zip(setups, budgets, strict=True))) == 1


def mean_ablation(runs: Sequence[Run]) -> MeanAblation:
    forget = ablation_table(runs).groupby("part").forget.mean()
    return MeanAblation(*(float(forget[part]) for part in _PARTS))
