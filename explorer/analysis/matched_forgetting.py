"""At equal forgetting: what each order retains once it has a rate of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean

import numpy as np

from explorer.analysis import significance
from explorer.pieces.order import ORDERS, RANDOM, RESHUFFLED
from explorer.pieces.task_kinds import IMAGES, Words
from explorer.records.runs import Run, Seeds

LEVELS = range(0, 101, 5)  # of forget-train accuracy
CURVE_TARGETS = (50, 10, 90, 70, 30)  # the targets whose matches trace a curve
NEGLIGIBLE = 1.0  # points of retain accuracy within which curves are said to coincide; the wording calls it a point


@dataclass(frozen=True)
class Endpoint:
    lr: float
    forget: float  # on the training split, as a search sees it
    retain: float  # on the test split


def endpoint(run: Run) -> Endpoint:
    assert run.final
    return Endpoint(run.spec.lr, run.final.forget_train, run.final.retain)


def _at(runs: Sequence[Run], level: float) -> Endpoint | None:
    """Return where one order and seed end at a forget accuracy: measured, or between two neighbouring rates.

    Any rate high enough leaves 0%, so such a run says nothing unless a search stopped at it.
    """
    matched = [endpoint(run) for run in runs if run.match and run.match.matched and run.target == level]
    ends = sorted(map(endpoint, runs), key=lambda end: end.lr)
    near = [end for end in ends if end.forget and abs(end.forget - level) <= runs[0].tolerance]
    if matched or near:
        return min(matched or near, key=lambda end: abs(end.forget - level))
    for above, below in pairwise(ends):
        are_close = above.forget - below.forget <= significance.MAX_INTERPOLATION_GAP
        if above.forget > level > below.forget > 0 and are_close:
            share = (above.forget - level) / (above.forget - below.forget)
            return Endpoint(
                above.lr + share * (below.lr - above.lr), level, above.retain + share * (below.retain - above.retain)
            )
    return None


@dataclass(frozen=True)
class RateCurve:
    """One order's finished runs, which differ only in rate, seed and base seed."""

    order: str
    runs: list[Run]

    def at(self, level: float) -> dict[Seeds, Endpoint]:
        """Return each seed's endpoint at a forget accuracy, where its runs show one."""
        seeds = sorted({run.seeds for run in self.runs})
        ends = {seed: _at([run for run in self.runs if run.seeds == seed], level) for seed in seeds}
        return {seed: end for seed, end in ends.items() if end}


def curves(runs: Sequence[Run]) -> list[RateCurve]:
    orders = [*ORDERS, *(run.spec.order for run in runs)]  # users' own come last
    by_order = {order: [run for run in runs if run.final and run.spec.order == order] for order in orders}
    return [RateCurve(order, own) for order, own in by_order.items() if own]


@dataclass(frozen=True)
class OrderEffect:
    difference: significance.Difference  # between two orders, by their names
    rate: float | None  # the reference's rate as a multiple of this order's; None where one is 0


@dataclass(frozen=True)
class Verdict:
    level: float
    reference: str  # a shuffle, where one is there
    retained: dict[str, dict[Seeds, float]]  # by order
    effects: list[OrderEffect]
    pairs: list[significance.Difference]  # between each two fixed orders
    words: Words

    @property
    def spread(self) -> float:
        """The points of retain accuracy between the orders that retain most and least."""
        return float(np.ptp([0, *(effect.difference.mean for effect in self.effects)]))

    @property
    def shuffles(self) -> list[list[float]]:
        """What each shuffle retains, for each original model."""
        ends = self.retained.get(self.reference, {}) if self.reference in (RANDOM, RESHUFFLED) else {}
        base_seeds = sorted({seeds.base_seed for seeds in ends})
        return [[value for seeds, value in ends.items() if seeds.base_seed == base_seed] for base_seed in base_seeds]

    @property
    def shuffle_spread(self) -> float:
        """The most points between two shuffles on one original model."""
        return max((float(np.ptp(own)) for own in self.shuffles), default=0)

    @property
    def missing(self) -> list[str]:
        compared = {self.reference, *(effect.difference.label for effect in self.effects)}
        return [order for order in self.retained if order not in compared]


def words_of(drawn: Sequence[RateCurve]) -> Words:
    return drawn[0].runs[0].words if drawn else IMAGES.words


def verdict(drawn: Sequence[RateCurve], level: float) -> Verdict:
    ends = {curve.order: curve.at(level) for curve in drawn}
    retained = {order: {seed: end.retain for seed, end in seeds.items()} for order, seeds in ends.items()}
    shuffles_first = sorted(ends, key=lambda order: order not in (RANDOM, RESHUFFLED))
    reference, effects = next((order for order in shuffles_first if ends[order]), RANDOM), []
    samples = {
        curve.order: significance.Sample(
            curve.order, curve.order, retained[curve.order], resolution=100 / curve.runs[0].sizes.retain_test
        )
        for curve in drawn
    }
    for order, own in ends.items():
        if own and order != reference and (difference := significance.compare(samples[order], samples[reference])):
            pairs = [(ends[reference][seed].lr, own[seed].lr) for seed in own.keys() & ends[reference]]
            rate = geometric_mean(a / b for a, b in pairs) if pairs and np.all(pairs) else None
            effects.append(OrderEffect(difference, rate))
    return Verdict(level, reference, retained, effects, significance.between_fixed_orders(samples), words_of(drawn))


def default_level(drawn: Sequence[RateCurve]) -> int:
    """Return where the most orders and seeds can be compared; of several, the nearest to a half."""

    def compared_runs(level: int) -> int:
        judged = verdict(drawn, level)
        differences = (effect.difference for effect in judged.effects)
        return sum(min(difference.draws or 1, len(judged.retained[difference.label])) for difference in differences)

    return max(LEVELS, key=lambda level: (compared_runs(level), -abs(level - 50)))
