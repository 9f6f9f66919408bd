"""Whether one series retains more than another, seed by seed within each base."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from explorer.records import Seeds

MIN_SEEDS = 3
MIN_DIFFERENCE = 0.5  # points of retain accuracy
MAX_INTERPOLATION_GAP = (
    35.0  # points of forget accuracy; a straight line between measurements further apart shows nothing
)


@dataclass(frozen=True)
class Difference:
    """How much more `label` retains than `other`, in points."""

    label: str
    other: str
    gaps: list[float]  # one for each seed that both have or, if those are of several bases, each base's mean
    unit: str = "seed"

    @property
    def mean(self) -> float:
        return float(np.mean(self.gaps))

    @property
    def margin(self) -> float:
        """Half of the 95% t-interval over the gaps, which fewer than three cannot give."""
        if (count := len(self.gaps)) < MIN_SEEDS:
            return np.inf
        return float(stdtrit(count - 1, 0.975) * np.std(self.gaps, ddof=1) / np.sqrt(count))

    @property
    def significant(self) -> bool:
        return abs(self.mean) > max(self.margin, MIN_DIFFERENCE)


def paired_difference(
    label: str, other: str, retained: Mapping[str, Mapping[Seeds, float]], seeded: Collection[str]
) -> Difference | None:
    """Compare two series seed by seed.

    None if no seed pairs, or if the seeds that do point the other way than all of them, which a chart shows.

    Where neither is among the `seeded`, every seed is the same run, and so they are one observation.
    """
    own, theirs = retained[label], retained[other]
    if not (paired := {draw: own[draw] - theirs[draw] for draw in sorted(own.keys() & theirs.keys())}):
        return None
    difference = Difference(label, other, list(paired.values()))
    if label not in seeded and other not in seeded and len(paired) > 1:
        difference = Difference(label, other, [difference.mean], "distinct run")
    if len(bases := sorted({draw.base_seed for draw in paired})) > 1:
        means = [float(np.mean([gap for draw, gap in paired.items() if draw.base_seed == base])) for base in bases]
        difference = Difference(label, other, means, "base")
    overall = np.mean(list(own.values())) - np.mean(list(theirs.values()))
    return difference if np.sign(round(overall, 9)) == np.sign(round(difference.mean, 9)) else None
