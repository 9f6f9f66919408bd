"""The shipped runs that the tour shows, and its sentences, each computed from the runs beside it."""

from collections.abc import Sequence
from statistics import mean
from typing import Any

import pandas as pd

from explorer.analysis import lookup, series
from explorer.analysis.results import NOTICEABLE
from explorer.records import Run
from explorer.spec.orders import HIGH_LOW, LOW_HIGH
from explorer.store import library, shipped

# One epoch on digits; every step varies one thing from here.
USUAL = {
    "model": "cnn",
    "batchnorm": "update",
    "optimizer": "sgd-momentum",
    "forget_class": 3,
    "proxy": "mc-dropout",
}
USUAL |= {"batch_size": 4, "lr": 1e-4, "epochs": 1}
SET_UPS: dict[str, dict[str, Any]] = {
    "BatchNorm frozen": {"batchnorm": "frozen"},
    "No BatchNorm": {"model": "vit-micro", "batchnorm": "frozen", "lr": 3e-4},
    "Frozen, Adam": {"batchnorm": "frozen", "optimizer": "adam", "lr": 1e-5},
    "No BatchNorm, Adam": {"model": "vit-micro", "batchnorm": "frozen", "optimizer": "adam", "lr": 1e-4},
}


def experiment(name: str) -> list[Run]:
    return library.runs(shipped.experiments()[name][1])


def opening() -> list[Run]:
    return experiment("cifar10-table1")


def rows(name: str, **changes: Any) -> pd.DataFrame:
    """An experiment's runs at the usual settings but for `changes`. A change to None leaves a setting free."""
    wanted = {field: value for field, value in (USUAL | changes).items() if value is not None}
    return lookup.where(library.experiment_table(name), **wanted)


def runs(name: str, **changes: Any) -> list[Run]:
    return library.runs(rows(name, **changes).id.tolist())


def ends(chosen: Sequence[Run]) -> dict[str, float]:
    """Each ordering's final forget-test accuracy, averaged over its seeds."""
    finished = [group for group in series.group(chosen) if group.done]
    return {group.label: mean(run.final.forget_test_acc for run in group.runs if run.final) for group in finished}


def ranking(chosen: Sequence[Run]) -> str:
    """Where the orderings end, and which forgets most, if one does."""
    final, start = ends(chosen), chosen[0].original.forget_test_acc
    listed = ", ".join(f"{label} {value:.0f}%" for label, value in final.items())
    (lowest, least), (_, second), *_ = sorted(final.items(), key=lambda item: item[1])
    lead = f"**{lowest} forgets most.**" if second - least > NOTICEABLE else "No one ordering clearly forgets most."
    return f"Accuracy on the forgotten class starts at {start:.0f}% and ends at: {listed}. {lead}"


def share_without_weights(usual: Sequence[Run], still: Sequence[Run]) -> float:
    """How much of the usual fall in forget accuracy is there at rate 0, as a fraction."""
    start = usual[0].original.forget_test_acc
    return (start - mean(ends(still).values())) / (start - mean(ends(usual).values()))


def gap_by_batch(along: pd.DataFrame) -> str:
    """The gap between the sorted orders at a small, a middling and the largest batch size."""
    forget = along.pivot(index="tick", columns="order", values="forget").reindex(along.tick.unique())
    gap = (forget[LOW_HIGH] - forget[HIGH_LOW]).abs()
    shown = [tick for tick in gap.index[:-1] if tick.split()[0] in ("4", "16")] + [gap.index[-1]]
    listed = "; ".join(f"**{gap[tick]:.0f}** at batch size {tick}" for tick in shown)
    return f"The two sorted orders end this many points apart: {listed}."
