"""Along the run: what each run retains as it passes a forget accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from explorer.analysis import paired_differences
from explorer.analysis.series import Series
from explorer.analysis.trajectories import each_run, rebound
from explorer.records import Seeds


@dataclass(frozen=True)
class Crossing:
    """Where a run passes a forget accuracy, read off the straight line between two evaluations."""

    step: float
    retain: float
    gap: float  # between those points, in forget accuracy

    @property
    def reliable(self) -> bool:
        return self.gap <= paired_differences.MAX_INTERPOLATION_GAP


@dataclass(frozen=True)
class Crossings:
    first: Crossing | None
    stays: Crossing | None  # from here on it is never above the target
    rebound: float
    seeded: bool = True


CrossingsBySeries = dict[str, dict[Seeds, Crossings]]  # by series


def _crossing(points: pd.DataFrame, there: pd.Series, target: float) -> Crossing | None:
    if not there.any():
        return None
    at = int(there.argmax())
    steps, forget, retain = (
        np.asarray(each)[[at, at - 1]] for each in (points.index, points.forget_acc, points.retain_acc)
    )
    if forget[0] == target:
        return Crossing(float(steps[0]), float(retain[0]), 0)
    if at == 0:  # it began below the target, and so never passed it
        return None
    step, retained = (float(np.interp(target, forget, each)) for each in (steps, retain))
    return Crossing(step, retained, float(np.ptp(forget)))


def find_crossings(points: pd.DataFrame, target: float, seeded: bool = True) -> Crossings:
    there = points.forget_acc <= target
    first, stays = (_crossing(points, when, target) for when in (there, there[::-1].cummin()[::-1]))
    return Crossings(first, stays, rebound(points.forget_acc), seeded)


def crossings_by_series(series: Sequence[Series], points: pd.DataFrame, target: float) -> CrossingsBySeries:
    return {
        each.label: {
            seed: find_crossings(own, target, each.runs[0].spec.seeded) for seed, own in each_run(each, points).items()
        }
        for each in series
    }


def pairwise_differences(found: CrossingsBySeries) -> list[paired_differences.Difference]:
    """Compare each two series on first getting there, in the seeds whose points are close enough to tell."""
    retained = {
        label: {seed: each.first.retain for seed, each in seeds.items() if each.first and each.first.reliable}
        for label, seeds in found.items()
    }
    seeded = [label for label, seeds in found.items() if any(each.seeded for each in seeds.values())]
    return [
        difference
        for one, other in combinations(retained, 2)
        if (difference := paired_differences.paired_difference(one, other, retained, seeded))
    ]
