"""The search for the order that retains most, or least, at a forget accuracy. docs/methods.md has the method.

A round predicts a better order, matches the learning rate again, and keeps the order only if it really is better.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from explorer import random_streams
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime import precision
from explorer.engine.search import trials
from explorer.engine.setup import Setup
from explorer.engine.task import Start
from explorer.pieces.order import OPTIMIZED, ascending_positions
from explorer.records.keyed import search_id
from explorer.records.searches import FoundOrder, OrderRound, Search
from explorer.spec.catalog import STRICT
from explorer.spec.comparison import RateSearch
from explorer.steps import Steps, inside
from explorer.tasks.images.order_search.ascent_path import AscentPath
from explorer.tasks.images.order_search.assignment import reassign
from explorer.tasks.images.order_search.order_objective import OrderObjective, make_objective
from explorer.tasks.images.order_search.visit_costs import VisitCosts, visit_costs

MAX_MOVABLE = 2000  # samples in one assignment, whose time grows with their cube
MOVABLE_AFTER_A_MISS = 0.75  # a random share of them, so that a proposal which failed is not made again
RATE_STEP, MAX_NUDGE = 0.05, 0.25  # shares of the learning rate: to measure its effect over, and to correct it by
# A proposal aims at this multiple of the damage that the best order does.
FIRST_TRUST, MAX_TRUST, MIN_TRUST = 1.0, 8.0, 0.1
MIN_DAMAGE = 0.005


@dataclass(frozen=True)
class RateEffect:
    """What a higher learning rate does to the best order."""

    forget_slope: float  # the rise in forget error, over the relative rise in the rate
    exchange_rate: float  # the rise in retain error, over that in forget error


@dataclass(frozen=True)
class Candidate:
    """An order at its matched learning rate."""

    places: np.ndarray
    search: Search
    model: ModelAdapter
    retain_error: float
    forget_error: float

    @property
    def lr(self) -> float:
        return self.search.lr or 0


class OrderSearch:
    def __init__(self, objective: OrderObjective, wanted: RateSearch) -> None:
        self.objective, self.setup, self.wanted, self.spec = objective, objective.setup, wanted, wanted.run
        self.sign = 1 if self.spec.order == OPTIMIZED else -1  # times the retain error, it is what the search lowers
        self.trials_made = 0

    def match(self, places: np.ndarray, first_rate: float, guide: Search | None = None) -> Steps[Candidate | None]:
        """Find an order's learning rate. An order that no rate brings to the target is no candidate."""
        search, attempt = yield from trials.match(self.setup, self.wanted, places, first_rate, guide)
        self.trials_made += search.made
        return None if attempt is None else (yield from self.candidate(places, search, attempt))

    def candidate(self, places: np.ndarray, search: Search, latest: trials.Attempt | None) -> Steps[Candidate]:
        """Measure an order at the rate that its search found. `latest` is its run, if that is at hand."""
        if latest is None:
            latest = yield from trials.unlearn(self.setup, self.spec.replace(lr=search.lr), places, to_the_end=True)
        assert latest.forget
        retain_error = yield from self.objective.retain_error(latest.model)
        return Candidate(places, search, latest.model, retain_error, self.objective.forget.of(latest.forget))

    def rate_effect(self, best: Candidate) -> Steps[RateEffect]:
        weaker = yield from trials.unlearn(self.setup, self.spec.replace(lr=best.lr * (1 - RATE_STEP)), best.places)
        if weaker.forget is None or (forgotten := best.forget_error - self.objective.forget.of(weaker.forget)) <= 0:
            return RateEffect(math.inf, 0)
        damage = best.retain_error - (yield from self.objective.retain_error(weaker.model))
        return RateEffect(forgotten / RATE_STEP, damage / forgotten)

    def costs(self, best: Candidate, exchange_rate: float, movable: np.ndarray) -> Steps[VisitCosts]:
        path = AscentPath(self.setup, self.spec.replace(lr=best.lr), best.places)
        gradient, samples = partial(self.objective.gradient, path, exchange_rate), self.setup.splits.forget[movable]
        measuring = visit_costs(path, gradient, samples, best.places[movable], self.setup.evaluator.chunk_size)
        estimated = yield from inside(lambda: precision.configured(path.model.device, STRICT), measuring)
        finite_costs = np.nan_to_num(self.sign * estimated.costs, posinf=0, neginf=0)
        return VisitCosts(finite_costs, np.nan_to_num(estimated.pulls, posinf=0))

    def try_order(self, places: np.ndarray, best: Candidate, effect: RateEffect) -> Steps[Candidate | None]:
        """Return an order at its matched rate if it beats the best one, and else None.

        A match has a tolerance, so a gain or a loss can come from forgetting a little less or more. Neither counts.
        """

        def gains(new: Candidate | None) -> tuple[bool, bool]:
            """Return whether it is better as measured, and after allowing for the difference in forgetting."""
            if new is None:
                return False, False
            change = new.retain_error - best.retain_error
            explained = effect.exchange_rate * (new.forget_error - best.forget_error)
            return self.sign * change < 0, self.sign * (change - explained) < 0

        new = yield from self.match(places, best.lr, best.search)
        if new and gains(new) == (False, True):
            nudge = np.clip((best.forget_error - new.forget_error) / effect.forget_slope, -MAX_NUDGE, MAX_NUDGE)
            new = yield from self.match(places, float(f"{new.lr * (1 + nudge):.4g}"), new.search)
        return new if all(gains(new)) else None

    def _standing(self, best: Candidate, moved: int) -> Steps[OrderRound]:
        return trials.standing(self.setup, best.search, best.model, best.retain_error, moved)

    def _samples(self, places: np.ndarray) -> list[int]:
        return self.setup.splits.forget.ids[ascending_positions(places)].tolist()

    def begin(self, starts: Sequence[Start]) -> Steps[tuple[Candidate, FoundOrder]]:
        best, name = None, ""
        for start in starts:
            candidate = yield from self.match(start.places, start.lr)
            if candidate and (best is None or self.sign * (candidate.retain_error - best.retain_error) < 0):
                best, name = candidate, start.order
        if best is None:
            raise trials.no_start(self.wanted)
        rounds = [(yield from self._standing(best, 0))]
        return best, FoundOrder(start=name, samples=self._samples(best.places), rounds=rounds, trust=FIRST_TRUST)

    def report(self, best: Candidate, found_order: FoundOrder) -> Search:
        return best.search.model_copy(update={"outcome": None, "made": self.trials_made, "found": found_order})

    def improve(self, best: Candidate, found_order: FoundOrder) -> Steps[Search]:
        """Run the rounds that are left, and yield the search after each."""
        record_id, size = search_id(self.wanted.id, self.setup.provenance.base), len(best.places)
        measured = None  # it holds for as long as the best order does
        while len(found_order.rounds) <= (self.wanted.rounds or 0):
            yield self.report(best, found_order).under(record_id)
            stream = np.random.RandomState([self.spec.seed, len(found_order.rounds), random_streams.FREED_SAMPLES])
            if measured is None:
                # Drawn for the best order, so that a search which was cut short goes on with the same samples.
                kept_rounds = sum(search_round.kept for search_round in found_order.rounds)
                seed = [self.spec.seed, kept_rounds, random_streams.MOVABLE_SAMPLES]
                drawn = np.random.RandomState(seed).permutation(size)
                movable = np.sort(drawn[:MAX_MOVABLE])
                effect = yield from self.rate_effect(best)
                measured = yield from self.costs(best, effect.exchange_rate, movable)

            share = 1 if found_order.rounds[-1].kept else MOVABLE_AFTER_A_MISS
            free = stream.permutation(len(movable))[: round(share * len(movable))]
            among = VisitCosts(measured.costs[np.ix_(free, free)], measured.pulls[np.ix_(free, free)])
            damage = max(MIN_DAMAGE, best.retain_error - self.objective.original_retain_error)
            places = best.places.copy()
            places[movable[free]] = yield from reassign(among, best.places[movable[free]], found_order.trust * damage)

            moved = int((places // self.spec.batch_size != best.places // self.spec.batch_size).sum())
            if (places != best.places).any() and (new := (yield from self.try_order(places, best, effect))):
                best, measured = new, None
                found_order.samples, found_order.trust = self._samples(places), min(MAX_TRUST, found_order.trust * 1.5)
                found_order.rounds.append((yield from self._standing(best, moved)))
            else:  # where even small moves fail, large ones may reach another valley
                found_order.trust = found_order.trust / 2.5 if found_order.trust / 2.5 >= MIN_TRUST else MAX_TRUST / 2
                found_order.rounds.append(found_order.rounds[-1].model_copy(update={"kept": False, "moved": moved}))
        return self.report(best, found_order).model_copy(update={"outcome": "matched"})


def find_order(setup: Setup, wanted: RateSearch, starts: Sequence[Start], earlier: Search | None) -> Steps[Search]:
    """Search from the best of `starts`, or go on with an `earlier` search that was cut short."""
    searcher = OrderSearch((yield from make_objective(setup)), wanted)
    if earlier and earlier.found:
        searcher.trials_made = earlier.made
        best = yield from searcher.candidate(earlier.found.places, earlier, None)
        return (yield from searcher.improve(best, earlier.found))
    return (yield from searcher.improve(*(yield from searcher.begin(starts))))
