"""What the searches for a learning rate and for an order have found."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from explorer.identity import digest
from explorer.pieces.metric import Figures
from explorer.records.keyed import Keyed, Scores
from explorer.records.runs import Match, Outcome
from explorer.spec.comparison import Comparison, RunSpec


class Trial(BaseModel):
    """One ascent of a rate search, judged on the forget set."""

    lr: float
    forget_acc: float | None = None  # None if it diverged or was dropped
    margins: list[float] = []  # evenly spaced quantiles of the forget samples' margins, the largest first
    share: float = 1  # of its steps that were taken
    # These are known of a trial of tuning, which is also judged on retain samples.
    param: str | None = None
    retain_acc: float | None = None
    gap: float | None = None  # to the retrained model, in points
    too_weak: bool = False


class OrderRound(Figures):
    """Where the search for an order stands after a round. Round 0 is its start. It never reads the test split."""

    kept: bool  # whether the round's proposal replaced the best order
    moved: int  # the samples that the proposal put into another batch
    retain_error: float  # the objective: the best order's smoothed error rate on retain training samples


class TriedOrder(BaseModel):
    """An order that a search by trials has brought to the target."""

    places: list[int]
    retain_error: float


class FoundOrder(Keyed):
    """The best order so far, and how it came about."""

    start: str  # the order that the search began with
    samples: list[int]  # rows of the training split, first visited first
    rounds: list[OrderRound]
    trust: float  # what the next proposal aims at, as a multiple of the best order's damage
    correlations: dict[str, float | None] = Field(default_factory=dict)  # Spearman's, between place and score, by proxy
    # A search by trials keeps what it has tried while it goes on. It counts those orders, and is held against as many
    # shuffles: these are what each of them retains of the reported samples, or None if it missed the target.
    tried: list[TriedOrder] = []
    tried_count: int = 0
    shuffles: list[float | None] = []

    @property
    def digest(self) -> str:
        return digest(self.start, self.samples, len(self.rounds))

    @property
    def places(self) -> np.ndarray:
        """The place of each sample, with the samples ascending. As scores, they make Low → High this order."""
        return np.argsort(self.samples)

    def as_scores(self) -> Scores:
        return Scores(id=self.digest, proxy="place", samples=sorted(self.samples), values=self.places.tolist())


class Search(Keyed):
    order: str
    seed: int
    target: float
    tolerance: float
    trials: list[Trial] = []  # in the order in which they were made; unless it tunes, the one at rate 0 first
    made: int = 0  # how many ascents this search has run
    outcome: Outcome | None = None  # None while it goes on
    lr: float | None = None  # of the match, or of the trial that came closest
    param: str | None = None  # the method's parameters, where those were tuned too
    found: FoundOrder | None = None  # for a computed order; `trials` and `lr` are then that order's

    def match(self, match_forget: float | None) -> Match:
        assert self.outcome
        matched = self.outcome in ("matched", "tuned")
        rounds = len(self.found.rounds) - 1 if self.found else None
        return Match(
            match_forget=match_forget,
            matched=matched,
            trials=self.made,
            match_outcome=self.outcome,
            order_rounds=rounds,
        )


class SampledSearch(Keyed):
    """A search on a sample of the training split, as only a store of format 1 has made them."""

    trials: list[dict[str, float | None]]


class PlannedRun(NamedTuple):
    spec: RunSpec
    match: Match | None = None


def planned_runs(settings: Comparison, searches: Mapping[str, Search]) -> list[PlannedRun]:
    """Return a comparison's runs, and how each got its rate. One whose search has not ended is left out."""
    if not (wanted := settings.searches()):
        return list(map(PlannedRun, settings.runs()))
    result = []
    for spec, search in zip(settings.runs(), (searches.get(rate_search.id) for rate_search in wanted), strict=True):
        if search and search.outcome:
            answered = spec.replace(
                lr=search.lr, param=search.param or spec.param, found_order=search.found and search.found.digest
            )
            result.append(PlannedRun(answered, search.match(settings.match_forget)))
    return result
