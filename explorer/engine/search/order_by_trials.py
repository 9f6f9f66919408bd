"""The search for the order that retains most, or least, for any method and task. It only runs trials.

Each order that is tried is brought to the target, and is then judged on retain samples that are not reported. A ridge
regression tells from all of them what it is worth to visit each sample early, and the samples are sorted by that. A
round tries two shuffles, which teach the regression, and then its proposal. In the end the search is held against as
many shuffles as it has tried orders.
"""

from collections.abc import Sequence

import numpy as np

from explorer import random_streams
from explorer.engine.search import trials
from explorer.engine.setup import Setup
from explorer.engine.task import Start
from explorer.pieces.order import OPTIMIZED, ascending_positions
from explorer.records.keyed import search_id
from explorer.records.searches import FoundOrder, Search, TriedOrder
from explorer.spec.comparison import RateSearch
from explorer.steps import Steps

SHUFFLES_IN_A_ROUND = 2
RETAIN_SAMPLES = 256
RIDGE = 0.3  # the variance that the regression leaves unexplained, as a share of what it can explain


def proposal(tried: Sequence[TriedOrder], sign: int) -> np.ndarray:
    """Return the places at which the regression expects the lowest error or, with a sign of -1, the highest."""
    places = np.array([candidate.places for candidate in tried], float)
    places -= places.mean(1, keepdims=True)
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    errors = sign * np.array([candidate.retain_error for candidate in tried])
    # The constant in the kernel is an intercept.
    weights = np.linalg.solve(places @ places.T + 1 + RIDGE * np.eye(len(tried)), errors - errors.mean())
    return np.argsort(ascending_positions(-(weights @ places)))


class OrderByTrials:
    def __init__(self, setup: Setup, wanted: RateSearch) -> None:
        self.setup, self.wanted, self.sign = setup, wanted, 1 if wanted.run.order == OPTIMIZED else -1
        self.retain = setup.splits.unreported_sample(RETAIN_SAMPLES)

    def _shuffle(self, number: int) -> np.ndarray:
        stream = np.random.RandomState([self.wanted.run.seed, number, random_streams.TRIED_ORDERS])
        return stream.permutation(len(self.setup.splits.forget))

    def _reported(self, attempt: trials.Attempt | None) -> Steps[float | None]:
        if attempt is None:
            return None
        return (yield from self.setup.evaluator.on_test(attempt.model, self.setup.splits.test)).retain.percent_known

    def _try(
        self, best: Search, places: np.ndarray, lr: float, name: str = ""
    ) -> Steps[tuple[Search, trials.Attempt | None]]:
        """Try an order. Returns the search with that order if it is the best so far, and the order's run."""
        found_order = best.found
        assert found_order
        search, attempt = yield from trials.match(self.setup, self.wanted, places, lr, best if best.trials else None)
        best.made += search.made
        found_order.tried_count += 1
        if attempt is None:
            return best, None
        losses = (yield from self.setup.evaluator.predict(attempt.model, self.retain)).losses
        found_order.tried.append(TriedOrder(places=places.tolist(), retain_error=1 - float(np.exp(-losses).mean())))
        error, size = found_order.tried[-1].retain_error, self.wanted.run.batch_size
        if found_order.rounds and not self.sign * error < self.sign * found_order.rounds[-1].retain_error:
            return best, attempt
        moved = 0 if name else int((places // size != found_order.places // size).sum())
        found_order.rounds[-1:] = [(yield from trials.standing(self.setup, search, attempt.model, error, moved))]
        found_order.samples = self.setup.splits.forget.ids[ascending_positions(places)].tolist()
        found_order.start = name or found_order.start
        return search.model_copy(update={"outcome": None, "made": best.made, "found": found_order}), attempt

    def begin(self, starts: Sequence[Start]) -> Steps[Search]:
        unfinished = FoundOrder(start="", samples=[], rounds=[], trust=0)
        best = self.setup.new_search(self.wanted.run, self.wanted.target, found=unfinished)
        for start in starts:
            best, _ = yield from self._try(best, start.places, start.lr, start.order)
        if not unfinished.rounds:
            raise trials.no_start(self.wanted)
        return best

    def improve(self, best: Search) -> Steps[Search]:
        """Run the rounds and the shuffles that are left, and yield the search after each."""
        found_order, record_id = best.found, search_id(self.wanted.id, self.setup.provenance.base)
        assert found_order
        while len(found_order.rounds) <= (self.wanted.rounds or 0):
            yield best.under(record_id)
            found_order.rounds.append(found_order.rounds[-1].model_copy(update={"kept": False, "moved": 0}))
            for _ in range(SHUFFLES_IN_A_ROUND):
                best, attempt = yield from self._try(best, self._shuffle(len(found_order.shuffles)), best.lr or 0)
                found_order.shuffles.append((yield from self._reported(attempt)))
            best, _ = yield from self._try(best, proposal(found_order.tried, self.sign), best.lr or 0)
        found_order.tried = []
        while len(found_order.shuffles) < found_order.tried_count:
            yield best.under(record_id)
            shuffle = self._shuffle(len(found_order.shuffles))
            _, attempt = yield from trials.match(self.setup, self.wanted, shuffle, best.lr or 0, best)
            found_order.shuffles.append((yield from self._reported(attempt)))
        return best.model_copy(update={"outcome": "matched"})


def find_order(setup: Setup, wanted: RateSearch, starts: Sequence[Start], earlier: Search | None) -> Steps[Search]:
    """Search from the best of `starts`, or go on with an `earlier` search that was cut short."""
    searcher = OrderByTrials(setup, wanted)
    return (yield from searcher.improve(earlier if earlier and earlier.found else (yield from searcher.begin(starts))))
