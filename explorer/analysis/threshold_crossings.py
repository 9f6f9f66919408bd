"""Along the run: what each run retains as it passes a forget accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from explorer.analysis import significance
from explorer.analysis.series import Series
from explorer.analysis.trajectories import each_run, rebound
from explorer.records.runs import Seeds


@dataclass(frozen=True)
class Crossing:
    """Where a run passes a forget accuracy, read off the straight line between two evaluations."""

    step: float
    retain: float
    gap: float  # between those points, in forget accuracy

    @property
    def reliable(self) -> bool:
        return self.gap <= significance.MAX_INTERPOLATION_GAP


@dataclass(frozen=True)
class Crossings:
    first: Crossing | None
    stays: Crossing | None  # from here on it is never above the target
    rebound: float


@dataclass(frozen=True)
class SeriesCrossings:
    seeds: dict[Seeds, Crossings]
    # The retain accuracy on first getting there, in the seeds whose evaluations are close enough to tell.
    retained: significance.Sample


CrossingsBySeries = dict[str, SeriesCrossings]  # by label


def _crossing(points: pd.DataFrame, there: pd.Series, target: float) -> Crossing | None:
    if not there.any():
        return None
    at = int(there.argmax())
    steps, forget, retain = (
        np.asarray(column)[[at, at - 1]] for column in (points.index, points.forget_acc, points.retain_acc)
    )
    if forget[0] == target:
        return Crossing(float(steps[0]), float(retain[0]), 0)
    if at == 0:  # it began below the target, and so never passed it
        return None
    step, retained = (float(np.interp(target, forget, values)) for values in (steps, retain))
    return Crossing(step, retained, float(np.ptp(forget)))


def find_crossings(points: pd.DataFrame, target: float) -> Crossings:
    there = points.forget_acc <= target
    first, stays = (_crossing(points, when, target) for when in (there, there[::-1].cummin()[::-1]))
    return Crossings(first, stays, rebound(points.forget_acc))


def _of_series(series: Series, points: pd.DataFrame, target: float) -> SeriesCrossings:
    seeds = {seed: find_crossings(own, target) for seed, own in each_run(series, points).items()}
    firsts = {seed: crossings.first for seed, crossings in seeds.items()}
    retained = {seed: first.retain for seed, first in firsts.items() if first and first.reliable}
    spec, resolution = series.runs[0].spec, 100 / series.runs[0].sizes.live_retain
    sample = significance.Sample(series.label, spec.order, retained, spec.proxy, spec.seeded, resolution)
    return SeriesCrossings(seeds, sample)


def crossings_by_series(series: Sequence[Series], points: pd.DataFrame, target: float) -> CrossingsBySeries:
    return {group.label: _of_series(group, points, target) for group in series}


def pairwise_differences(by_series: CrossingsBySeries) -> list[significance.Difference]:
    """Compare each two series on first getting there. Luck is gauged by the shuffles that spread most."""
    samples = [crossings.retained for crossings in by_series.values() if crossings.retained.values]
    enough = [sample for sample in samples if sample.is_shuffle and len(sample.values) >= significance.MIN_SEEDS]
    shuffles = max(enough, key=lambda sample: np.std([*sample.values.values()]), default=None)
    return list(filter(None, (significance.compare(one, other, shuffles) for one, other in combinations(samples, 2))))
