"""What happened along the way: mean curves, the Pareto front, and paths through weight space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.analysis.series import Series
from explorer.records.runs import Seeds

REBOUND = 5.0  # points of forget accuracy regained


@dataclass(frozen=True)
class Curve:
    """A series over its steps. Runs that were cut short, or are still going, stay out of the mean."""

    series: Series
    mean: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    averaged: list[pd.DataFrame]
    apart: list[pd.DataFrame]
    draws: list[Seeds]  # of the averaged runs, and then of those apart


def each_run(series: Series, rows: pd.DataFrame) -> dict[Seeds, pd.DataFrame]:
    places, by_step = rows.groupby("run").indices, rows.drop(columns="run").set_index("step")
    return {run.seeds: by_step.iloc[places[run.id]] for run in series.runs if run.id in places}


def curves(series: Sequence[Series], rows: pd.DataFrame) -> list[Curve]:
    """Average each series over its seeds, from the runs' evaluations or from their steps."""
    result, numeric = [], rows.drop(columns="sketch", errors="ignore")
    for group in series:
        if singles := each_run(group, numeric):
            longest = max(singles.values(), key=len)
            whole = {draw: single for draw, single in singles.items() if single.index.equals(longest.index)}
            apart = {draw: single for draw, single in singles.items() if draw not in whole}
            stack = np.array([single.to_numpy(float) for single in whole.values()])
            summary = (pd.DataFrame(how(stack, 0), longest.index, longest.columns) for how in (np.mean, np.min, np.max))
            mean, low, high = summary
            result.append(Curve(group, mean, low, high, [*whole.values()], [*apart.values()], [*whole, *apart]))
    return result


def with_epochs(steps: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    """Return the steps with the epochs done at each. Between two evaluations, and after the last, they go evenly."""
    epochs, points_of = np.zeros(len(steps)), points.groupby("run").indices
    for run, rows in steps.groupby("run").indices.items():
        known, own = points.iloc[points_of.get(run, [])], steps.step.to_numpy()[rows]
        if len(known) > 1:
            beyond = own * known.epoch.iloc[-1] / known.step.iloc[-1]
            epochs[rows] = np.where(own > known.step.iloc[-1], beyond, np.interp(own, known.step, known.epoch))
    return steps.assign(epoch=epochs)


def seed_by_seed(averaged: Sequence[Curve]) -> list[Curve]:
    """Return the same runs with nothing averaged. The mean of seeds that collapse apart is near none of them."""
    result = []
    for curve in averaged:
        first, *others = curve.averaged
        result.append(Curve(curve.series, first, first, first, [first], [*others, *curve.apart], curve.draws))
    return result


def pareto(points: pd.DataFrame) -> pd.DataFrame:
    """Return the points that no other beats at both forgetting and retaining."""
    ordered = points.sort_values(["forget_acc", "retain_acc"], ascending=[True, False])
    return ordered[ordered.retain_acc > ordered.retain_acc.cummax().shift(fill_value=-1)]


def rebound(forget: pd.Series) -> float:
    """Return the most forget accuracy that a run ever regained."""
    return float((forget - forget.cummin()).max())


def weight_paths(points: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray] | None:
    """Return sketches of θ − θ₀ on their first two principal axes, and each axis's share of the variance."""
    sketches = np.array(points.sketch.tolist(), float)
    if len(sketches) < 3 or not np.isfinite(sketches).all() or not sketches.any():
        return None
    _, values, axes = np.linalg.svd(sketches - sketches.mean(0), full_matrices=False)
    projected = sketches @ axes[:2].T
    projected *= np.where(projected.sum(0) < 0, -1, 1)
    paths = points[["run", "step"]].assign(first=projected[:, 0], second=projected[:, 1])
    return paths, (values**2 / np.sum(values**2))[:2]
