"""At equal forgetting: what each order retains once it has a rate of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean

import numpy as np
import pandas as pd

from explorer.analysis import leads, lookup
from explorer.records import Draw, Run
from explorer.reports import tolerance
from explorer.spec.orders import ORDERS, RANDOM

LEVELS = range(0, 101, 5)  # of forget-train accuracy
SPREAD = (50, 10, 90, 70, 30)  # the targets whose matches trace a curve
SAME = 1.0  # points of retain accuracy within which curves are said to coincide; the wording calls it a point


@dataclass(frozen=True)
class End:
    lr: float
    forget: float  # on the training split, as a search sees it
    retain: float  # on the test split


def end(run: Run) -> End:
    assert run.final
    return End(run.spec.lr, run.final.forget_train_acc, run.final.retain_test_acc)


def _at(runs: Sequence[Run], level: float) -> End | None:
    """Where one order and seed end at a forget accuracy: measured, or between two neighbouring rates.

    Any rate high enough leaves 0%, so such a run says nothing unless a search stopped at it.
    """
    matched = [end(run) for run in runs if run.match and run.match.matched and run.target == level]
    ends = sorted(map(end, runs), key=lambda each: each.lr)
    near = [each for each in ends if each.forget and abs(each.forget - level) <= tolerance(runs[0].sizes.forget_train)]
    if matched or near:
        return min(matched or near, key=lambda each: abs(each.forget - level))
    for above, below in pairwise(ends):
        if above.forget > level > below.forget > 0 and above.forget - below.forget <= leads.WIDEST_GAP:
            share = (above.forget - level) / (above.forget - below.forget)
            return End(
                above.lr + share * (below.lr - above.lr), level, above.retain + share * (below.retain - above.retain)
            )
    return None


@dataclass(frozen=True)
class Curve:
    """One order's finished runs, which differ only in rate, seed and base seed."""

    order: str
    runs: list[Run]

    def at(self, level: float) -> dict[Draw, End]:
        """For each seed that can tell."""
        seeds = sorted({run.draw for run in self.runs})
        found = {seed: _at([run for run in self.runs if run.draw == seed], level) for seed in seeds}
        return {seed: each for seed, each in found.items() if each}


def curves(runs: Sequence[Run]) -> list[Curve]:
    orders = [*ORDERS, *(run.spec.order for run in runs)]  # users' own come last
    by_order = {order: [run for run in runs if run.final and run.spec.order == order] for order in orders}
    return [Curve(order, own) for order, own in by_order.items() if own]


@dataclass(frozen=True)
class Standing:
    lead: leads.Lead  # between two orders, by their names
    rate: float | None  # the reference's rate as a multiple of this order's; None where one is 0


@dataclass(frozen=True)
class Verdict:
    level: float
    reference: str  # Random, where it is there
    retained: dict[str, dict[Draw, float]]  # by order
    standings: list[Standing]

    @property
    def spread(self) -> float:
        """Between the orders that retain most and least."""
        return float(np.ptp([0, *(each.lead.mean for each in self.standings)]))

    @property
    def unit(self) -> str:
        """What the intervals are over."""
        units = {each.lead.unit for each in self.standings}
        return next((unit for unit in ("base", "seed") if unit in units), "distinct run" if units else "seed")

    @property
    def missing(self) -> list[str]:
        compared = {self.reference, *(each.lead.label for each in self.standings)}
        return [order for order in self.retained if order not in compared]


def verdict(drawn: Sequence[Curve], level: float) -> Verdict:
    ends = {curve.order: curve.at(level) for curve in drawn}
    retained = {order: {seed: each.retain for seed, each in seeds.items()} for order, seeds in ends.items()}
    reference, standings = next((order for order in ends if ends[order]), RANDOM), []
    seeded = [curve.order for curve in drawn if any(run.spec.seeded for run in curve.runs)]
    for order, own in ends.items():
        if own and order != reference and (lead := leads.between(order, reference, retained, seeded)):
            pairs = [(ends[reference][seed].lr, own[seed].lr) for seed in own.keys() & ends[reference]]
            standings.append(Standing(lead, geometric_mean(a / b for a, b in pairs) if np.all(pairs) else None))
    return Verdict(level, reference, retained, standings)


def usual_level(drawn: Sequence[Curve]) -> int:
    """Where the most orders and seeds can be compared; of several, the nearest to a half."""
    return max(LEVELS, key=lambda at: (sum(len(s.lead.gaps) for s in verdict(drawn, at).standings), -abs(at - 50)))


@dataclass(frozen=True)
class Rank:
    """One run of an order among the shuffles at its rate."""

    order: str
    seed: int
    shuffles: int
    forget_less: int  # shuffles that end with a higher forget accuracy
    forget_more: int


def ranks(table: pd.DataFrame) -> list[Rank]:
    """From the rows of one setting. Each sorted order's first seed stands for it, as one draw among the rest."""
    done = table[table.status == "done"].sort_values("seed")
    done = done.assign(forget=lookup.forget_acc(done))
    shuffles = done.forget[done["order"] == RANDOM]
    scored = done[done["order"].isin([name for name, order in ORDERS.items() if order.scored])]
    firsts = scored.drop_duplicates("order").to_dict("records") if len(shuffles) else []
    return [
        Rank(
            run["order"],
            run["seed"],
            len(shuffles),
            *(int(side(run["forget"]).sum()) for side in (shuffles.gt, shuffles.lt)),
        )
        for run in sorted(firsts, key=lambda run: list(ORDERS).index(run["order"]))
    ]
