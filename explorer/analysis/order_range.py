"""How much any order was found to do: the range of retain accuracy at one forget accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from explorer.analysis import significance
from explorer.pieces.order import OPTIMIZED, ORDERS, RANDOM
from explorer.pieces.task_kinds import Words
from explorer.records.runs import Run, Seeds
from explorer.records.searches import FoundOrder
from explorer.sampling import are_distinct

Found = tuple[str, FoundOrder]  # a computed order's name, and where its search stands


@dataclass(frozen=True)
class OrderRange:
    """Accuracies are on the retained classes' test images, for one original model and forget set."""

    level: float  # of forget-train accuracy
    original: float | None  # unknown until a run has begun
    given: dict[str, list[float]]  # by order, where each of its matched runs ends
    found: Sequence[Found]
    test_images: int | None  # unknown until a run has begun

    @property
    def words(self) -> Words:
        return self.found[0][1].rounds[0].task.words

    @staticmethod
    def best_shuffle(order: str, search: FoundOrder) -> float | None:
        """Return the furthest that the shuffles go an order's way, once a search has as many as it has trials."""
        ends = [end for end in search.shuffles if end is not None]
        has_all_shuffles = len(search.shuffles) >= search.tried_count
        return (max if order == OPTIMIZED else min)(ends) if ends and has_all_shuffles else None

    @property
    def round_count(self) -> int:
        return max(len(search.rounds) for _, search in self.found) - 1

    def extent(self, after_round: int | None = None) -> tuple[float, float]:
        """Return the worst and the best of all orders, with the computed ones as they stood after a round."""
        upto = None if after_round is None else after_round + 1
        ends = [search.rounds[:upto][-1].retain for _, search in self.found]
        ends += [end for own in self.given.values() for end in own]
        return min(ends), max(ends)

    def against_the_shuffles(self, order: str, retained: float) -> significance.Difference | None:
        def sample(name: str, ends: Sequence[float]) -> significance.Sample:
            by_seed = {Seeds(0, seed): end for seed, end in enumerate(ends)}
            return significance.Sample(name, name, by_seed, resolution=100 / (self.test_images or 1))

        shuffles = self.given.get(RANDOM, [])
        return significance.compare(sample(order, [retained]), sample(RANDOM, shuffles)) if shuffles else None

    def _is_outside_the_shuffles(self, order: str, retained: float) -> bool:
        difference = self.against_the_shuffles(order, retained)
        return bool(difference and difference.significant and (difference.mean > 0) == (order == OPTIMIZED))

    def gain(self, order: str) -> tuple[float, float] | None:
        """Return where an order's searches began and ended on average, if they went its way by more than noise."""
        searches = [search for name, search in self.found if name == order]
        began, ended = (mean(search.rounds[place].retain for search in searches) for place in (0, -1))
        progress = ended - began if order == OPTIMIZED else began - ended
        if self.test_images is None or progress < significance.MIN_DIFFERENCE:
            return None
        if rivals := [end for search in searches if (end := self.best_shuffle(order, search)) is not None]:
            lead = (ended - mean(rivals)) * (1 if order == OPTIMIZED else -1)
            return (began, ended) if lead > significance.MIN_DIFFERENCE else None
        is_clear = are_distinct(began, ended, self.test_images) or self._is_outside_the_shuffles(order, ended)
        return (began, ended) if is_clear else None

    @property
    def shuffled(self) -> float | None:
        return mean(self.given[RANDOM]) if RANDOM in self.given else None


def order_range(runs: Sequence[Run], searches: Sequence[Found], level: float) -> OrderRange:
    """Of the runs, take those with a given order that are matched at the level."""
    given: dict[str, list[float]] = {order: [] for order in ORDERS}
    for run in runs:
        if run.final and run.match and run.match.matched and run.target == level and not run.spec.found_order:
            given.setdefault(run.spec.order, []).append(run.final.retain)
    original, test_images = (runs[0].original.retain, runs[0].sizes.retain_test) if runs else (None, None)
    return OrderRange(level, original, {order: ends for order, ends in given.items() if ends}, searches, test_images)
