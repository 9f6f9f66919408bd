"""The one test of whether two series differ by more than luck. docs/metrics.md explains it.

Almost any single permutation differs from the mean of many shuffles. So a fixed order counts as different only if it
lies outside the spread of single shuffles: a prediction interval, which more seeds do not shrink to nothing.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import mean, stdev

from scipy.special import stdtrit

from explorer.pieces.order import RANDOM, RESHUFFLED, SHUFFLES
from explorer.records.runs import Seeds

MIN_SEEDS = 3
MIN_DIFFERENCE = 0.5  # points of accuracy
# Points of forget accuracy. A straight line between measurements that are further apart shows nothing.
MAX_INTERPOLATION_GAP = 35.0


@dataclass(frozen=True)
class Sample:
    """One series' values of a measure."""

    label: str
    order: str
    values: Mapping[Seeds, float]
    proxy: str | None = None  # with the order, it decides the permutation
    seeded: bool = True  # whether another seed can give another run
    resolution: float = 0  # the points that one image is worth

    @property
    def is_shuffle(self) -> bool:
        return self.order in SHUFFLES

    def mean_on(self, base_seed: int) -> float:
        return mean(value for seeds, value in self.values.items() if seeds.base_seed == base_seed)


@dataclass(frozen=True)
class Difference:
    """By how many points `label` lies above `other`."""

    label: str
    other: str
    mean: float
    margin: float  # half the width of the 95% interval; infinite with fewer than MIN_SEEDS draws
    draws: int  # behind the interval
    unit: str  # what a draw is
    bases: int = 1

    @property
    def significant(self) -> bool:
        return abs(self.mean) > max(self.margin, MIN_DIFFERENCE)


def _bases(sample: Sample) -> set[int]:
    return {seeds.base_seed for seeds in sample.values}


def t_quantile(draws: int) -> float:
    """Return the standard errors that a 95% interval reaches to either side."""
    return float(stdtrit(draws - 1, 0.975))


def margin_of(draws: Sequence[float], variances: float, resolution: float = 0) -> float:
    """Return the 95% margin of a quantity that has `variances` times the variance of one draw."""
    if len(draws) < MIN_SEEDS:
        return math.inf
    # Accuracies come in whole images, so draws that happen to tie do not show that there is no spread.
    deviation = max(stdev(draws), resolution / math.sqrt(6))
    return t_quantile(len(draws)) * deviation * math.sqrt(variances)


def _by_seed(values: Mapping[Seeds, float]) -> list[float]:
    """Average over bases. A seed draws the same shuffle on each of them, so they add no draws."""
    seeds = sorted({draw.seed for draw in values})
    return [mean(value for draw, value in values.items() if draw.seed == seed) for seed in seeds]


def _spread(shuffles: Sample, bases: Iterable[int]) -> list[float]:
    """Return each shuffle's distance from the mean of the shuffles on its original."""
    centres = {base: shuffles.mean_on(base) for base in _bases(shuffles).intersection(bases)}
    return _by_seed(
        {draw: value - centres[draw.base_seed] for draw, value in shuffles.values.items() if draw.base_seed in centres}
    )


def compare(one: Sample, other: Sample, shuffles: Sample | None = None) -> Difference | None:
    """Compare two series. Two different fixed orders need `shuffles` too, to show what luck does.

    Returns None if they have no run in common to go by, or if those point the other way than all of their runs do.
    """
    bases, resolution = sorted(_bases(one) & _bases(other)), max(one.resolution, other.resolution)
    same_permutation = (one.order, one.proxy) == (other.order, other.proxy)
    if same_permutation or (one.is_shuffle and other.is_shuffle):  # no lucky draw favours one side in every seed
        gaps = {seeds: value - other.values[seeds] for seeds, value in one.values.items() if seeds in other.values}
        by_base = [Sample("", "", gaps).mean_on(base) for base in {seeds.base_seed for seeds in gaps}]
        seeded = one.seeded or other.seeded
        draws, unit = (_by_seed(gaps), "seed") if seeded else (_by_seed(gaps)[:1], "distinct run")
        margin = margin_of(draws, 1 / max(1, len(draws)), resolution)
    else:
        by_base = [one.mean_on(base) - other.mean_on(base) for base in bases]
        shuffled_side = next((side for side in (one, other) if side.is_shuffle), None)
        luck = shuffled_side or shuffles
        draws, unit = _spread(luck, bases) if luck else [], "shuffle"
        margin = margin_of(draws, 1 + 1 / max(1, len(draws)) if shuffled_side else 2, resolution)
    if not by_base:
        return None
    if len(by_base) >= MIN_SEEDS:
        margin = max(margin, margin_of(by_base, 1 / len(by_base)))
    if mean(by_base) * (mean(one.values.values()) - mean(other.values.values())) < -1e-9:
        return None
    return Difference(one.label, other.label, mean(by_base), margin, len(draws), unit, len(by_base))


def between_fixed_orders(samples: Mapping[str, Sample]) -> list[Difference]:
    """Compare each two orders that are no shuffles. The spread of the shuffles is the measure of luck."""
    fixed = [sample for sample in samples.values() if sample.values and not sample.is_shuffle]
    shuffles = samples.get(RANDOM) or samples.get(RESHUFFLED)
    differences = (compare(one, other, shuffles) for other, one in combinations(fixed, 2))
    return list(filter(None, differences))
