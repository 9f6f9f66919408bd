"""How much any order was found to do: the range of retain accuracy at one forget accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from explorer.records import Run
from explorer.reports import FoundOrder
from explorer.spec.orders import ORDERS, RANDOM

Found = tuple[str, FoundOrder]  # a computed order's name, and where its search stands


@dataclass(frozen=True)
class OrderRange:
    """Accuracies are on the retained classes' test images, for one original model and forget set."""

    level: float  # of forget-train accuracy
    original: float | None  # unknown until a run has begun
    given: dict[str, list[float]]  # by order, where each of its matched runs ends
    found: Sequence[Found]

    @property
    def round_count(self) -> int:
        return max(len(found.rounds) for _, found in self.found) - 1

    def extent(self, after_round: int | None = None) -> tuple[float, float]:
        """Return the worst and the best of all orders, with the computed ones as they stood after a round."""
        upto = None if after_round is None else after_round + 1
        ends = [found.rounds[:upto][-1].retain_test_acc for _, found in self.found]
        ends += [end for own in self.given.values() for end in own]
        return min(ends), max(ends)

    @property
    def shuffled(self) -> float | None:
        return mean(self.given[RANDOM]) if RANDOM in self.given else None


def order_range(runs: Sequence[Run], found: Sequence[Found], level: float) -> OrderRange:
    """Of the runs, take those with a given order that are matched at the level."""
    given: dict[str, list[float]] = {order: [] for order in ORDERS}
    for run in runs:
        if run.final and run.match and run.match.matched and run.target == level and not run.spec.found_order:
            given.setdefault(run.spec.order, []).append(run.final.retain_test_acc)
    original = runs[0].original.retain_test_acc if runs else None
    return OrderRange(level, original, {order: ends for order, ends in given.items() if ends}, found)
