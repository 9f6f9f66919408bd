"""What happened along the way: mean curves, matched forgetting, the Pareto front, and paths through weight space."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from explorer.analysis.results import counted, spread
from explorer.analysis.series import Series

REBOUND = 5.0  # points of forget accuracy regained
LEAST_SEEDS = 3
LEAST_DIFFERENCE = 0.5  # points of retain accuracy


@dataclass(frozen=True)
class Curve:
    """A series over its steps. Runs that were cut short, or are still going, stay out of the mean."""

    series: Series
    mean: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    averaged: list[pd.DataFrame]
    apart: list[pd.DataFrame]


def _each_run(series: Series, rows: pd.DataFrame) -> dict[int, pd.DataFrame]:
    by_seed = {run.spec.seed: rows[rows.run == run.id].drop(columns="run").set_index("step") for run in series.runs}
    return {seed: own for seed, own in by_seed.items() if len(own)}


def curves(series: Sequence[Series], rows: pd.DataFrame) -> list[Curve]:
    """From the points, or the steps, of runs."""
    result, numeric = [], rows.drop(columns="sketch", errors="ignore")
    for each in series:
        if singles := list(_each_run(each, numeric).values()):
            longest = max(singles, key=len)
            whole = [single for single in singles if single.index.equals(longest.index)]
            stack = np.array([single.to_numpy(float) for single in whole])
            summary = (pd.DataFrame(how(stack, 0), longest.index, longest.columns) for how in (np.mean, np.min, np.max))
            mean, low, high = summary
            result.append(
                Curve(each, mean, low, high, whole, [s for s in singles if not s.index.equals(longest.index)])
            )
    return result


def seed_by_seed(averaged: Sequence[Curve]) -> list[Curve]:
    """The same runs with nothing averaged: seeds that collapse at different steps have a mean that none went near."""
    return [
        Curve(curve.series, first, first, first, [first], [*others, *curve.apart])
        for curve in averaged
        for first, *others in [curve.averaged]
    ]


def pareto(points: pd.DataFrame) -> pd.DataFrame:
    """The points that no other beats at both forgetting and retaining."""
    ordered = points.sort_values(["forget_acc", "retain_acc"], ascending=[True, False])
    return ordered[ordered.retain_acc > ordered.retain_acc.cummax().shift(fill_value=-1)]


@dataclass(frozen=True)
class Arrival:
    """When one run first reached a forget accuracy, and from when it stayed there: (step, retain accuracy)."""

    first: tuple[int, float] | None
    stays: tuple[int, float] | None
    rebound: float


def rebound(forget: pd.Series) -> float:
    """The most forget accuracy that a run ever regained."""
    return float((forget - forget.cummin()).max())


def arrival(points: pd.DataFrame, target: float) -> Arrival:
    there = points.forget_acc <= target

    def earliest(when: pd.Series) -> tuple[int, float] | None:
        return (int(when.idxmax()), float(points.retain_acc[when.idxmax()])) if when.any() else None

    return Arrival(earliest(there), earliest(there[::-1].cummin()[::-1]), rebound(points.forget_acc))


def arrivals(series: Sequence[Series], points: pd.DataFrame, target: float) -> dict[str, dict[int, Arrival]]:
    return {
        each.label: {seed: arrival(own, target) for seed, own in _each_run(each, points).items()} for each in series
    }


def matched_table(found: dict[str, dict[int, Arrival]]) -> pd.DataFrame:
    def cells(title: str, moments: list[tuple[int, float] | None]) -> dict[str, str]:
        reached = [moment for moment in moments if moment]
        some = f" ({len(reached)} of {len(moments)} seeds)" if len(reached) < len(moments) else ""
        steps = spread([step for step, _ in reached], 0) + some if reached else "not reached"
        return {f"{title}: step": steps, f"{title}: retain": spread([retain for _, retain in reached])}

    return pd.DataFrame(
        {"Ordering": label}
        | cells("First there", [each.first for each in seeds.values()])
        | cells("Stays there", [each.stays for each in seeds.values()])
        | {"Rebound": f"yes, up to {most:.0f} points" if most >= REBOUND else "no"}
        for label, seeds in found.items()
        for most in [max((each.rebound for each in seeds.values()), default=0)]
    )


def is_real(differences: Sequence[float]) -> bool:
    """Whether the 95% t-interval of paired differences leaves out 0, with enough seeds and a mean that matters."""
    if len(differences) < LEAST_SEEDS:
        return False
    margin = stdtrit(len(differences) - 1, 0.975) * np.std(differences, ddof=1) / np.sqrt(len(differences))
    return bool(abs(np.mean(differences)) > max(margin, LEAST_DIFFERENCE))


def matched_verdict(found: dict[str, dict[int, Arrival]]) -> str:
    """Is any ordering better, where they first reach the same forgetting?"""
    retained = {label: {s: a.first[1] for s, a in seeds.items() if a.first} for label, seeds in found.items()}
    pairs = {
        (one, other): [retained[one][seed] - retained[other][seed] for seed in retained[one].keys() & retained[other]]
        for one, other in combinations(retained, 2)
    }
    most = max(map(len, pairs.values()), default=0)
    if most == 0:
        return "Fewer than two of them get there, so there is nothing to match."
    if most < LEAST_SEEDS:
        return f"Only {counted([most], 'seed')} can be paired. It takes {LEAST_SEEDS} to call a difference real."
    real = [
        f"{pair[bool(np.mean(gaps) < 0)]} retains {abs(np.mean(gaps)):.1f} points more than "
        f"{pair[bool(np.mean(gaps) > 0)]} ({len(gaps)} seeds)"
        for pair, gaps in pairs.items()
        if is_real(gaps)
    ]
    if not real:
        return "On first getting there, no difference in retain accuracy stands out from the spread over seeds."
    return f"On first getting there, {'; '.join(real)}."


def weight_paths(points: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray] | None:
    """Sketches of θ − θ₀ on their first two principal axes, with the base at 0, and each one's share of variance."""
    sketches = np.array(points.sketch.tolist(), float)
    if len(sketches) < 3 or not np.isfinite(sketches).all() or not sketches.any():
        return None
    _, values, axes = np.linalg.svd(sketches - sketches.mean(0), full_matrices=False)
    projected = sketches @ axes[:2].T
    projected *= np.where(projected.sum(0) < 0, -1, 1)
    paths = points[["run", "step"]].assign(first=projected[:, 0], second=projected[:, 1])
    return paths, (values**2 / np.sum(values**2))[:2]
