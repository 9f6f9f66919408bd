"""The views of some runs that depend on the reader's choices."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from explorer.analysis import matched_forgetting, series
from explorer.answers import order
from explorer.answers.choices import Choice, Link
from explorer.answers.record import Answer
from explorer.errors import UserError
from explorer.records.library import Library
from explorer.records.runs import Run

TIME = Choice("x", "Time", {"step": "By step", "epoch": "By epoch"})
SEEDS = Choice("seeds", "Seeds", {"band": "Seeds as a band", "single": "Each seed"})
PASSING = Choice("target", "Left of the forget set (%)", {percent: str(percent) for percent in range(0, 100, 5)}, 50)
AS_RUN = "as run"
WITH_FURTHER_RUNS = {"further": "yes"}  # in a link, once the shuffles or the curves were asked for


def drawing_choices(link: Link) -> tuple[str, bool]:
    """Return the time axis, and whether each seed is drawn."""
    return TIME.of(link), SEEDS.of(link) == "single"


class OrderView(NamedTuple):
    choices: list[Choice[Any]]
    comparison: Sequence[Run]  # those of the runs that differ only in order, seed and learning rate
    judged: Sequence[Run]  # with any further runs that were made for this question
    level: float | None
    answer: Answer


def _which_comparison(runs: Sequence[Run], comparisons: Sequence[Sequence[Run]]) -> Choice[int]:
    labels = {run.id: group.label for group in series.group(runs) for run in group.runs}
    names = [f"The {len(own)} runs like {labels[series.representative(own).id]}" for own in comparisons]
    return Choice("among", "Judge", dict(enumerate(names)))


def about_orders(
    library: Library, runs: Sequence[Run], link: Link, with_further_runs: Callable[[Sequence[Run]], list[Run]]
) -> OrderView:
    """Ask whether the order matters, of one comparison among the runs."""
    comparisons, choices = series.set_ups(runs, order.RATE_AND_TARGET), list[Choice[Any]]()
    chosen = comparisons[0]
    if len(comparisons) > 1:
        if not (comparisons := [own for own in comparisons if len({run.spec.order for run in own}) > 1]):
            return OrderView([], chosen, chosen, None, Answer("No two of these runs differ in their order alone."))
        choices.append(_which_comparison(runs, comparisons))
        chosen = comparisons[choices[0].of(link)]
    if reason := order.why_no_order_matters(chosen):
        return OrderView(choices, chosen, chosen, None, reason)
    judged = chosen
    if WITH_FURTHER_RUNS.items() <= link.items():
        with suppress(UserError):  # they cannot be run here, and so have none
            judged = with_further_runs(chosen)
    levels = [AS_RUN, *sorted({*matched_forgetting.LEVELS, order.usual_level(chosen)})]
    question = f"Compare at a {runs[0].words.forget_train} of (%)"
    choices.append(Choice("level", question, {percent: str(percent) for percent in levels}))
    level = None if (asked := choices[-1].of(link)) == AS_RUN else float(asked)
    if level is None and len({run.target for run in judged}) > len({run.target for run in chosen}):
        level = order.usual_level(chosen)  # traced curves are still read at the comparison's own target
    return OrderView(choices, chosen, judged, level, order.does_it_matter(library, judged, level))
