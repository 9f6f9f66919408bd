"""What it takes to do some runs again."""

from collections.abc import Sequence
from contextlib import suppress

from explorer.analysis import lookup, series
from explorer.analysis.matched_forgetting import CURVE_TARGETS
from explorer.answers.tour import Shown
from explorer.errors import UserError
from explorer.parsing import options
from explorer.parsing.command_line import command_line
from explorer.pieces.order import RANDOM
from explorer.records.runs import FINAL, Run
from explorer.spec.comparison import Comparison
from explorer.store import comparisons, library

SHUFFLES = 12


def settings_here(runs: Sequence[Run]) -> Comparison:
    """Return the comparison that runs belong to; for those from elsewhere, on this machine's copy of the data."""
    typical = series.representative(runs)
    lists = {"order": [run.spec.order for run in runs], "seeds": sorted({run.spec.seed for run in runs})}
    here = {"revision": None, "forget": lookup.local_forget_name(typical)} if not library.is_runnable(typical) else {}
    if series.across_originals(runs):
        here["base_seed"] = ",".join(map(str, sorted({run.spec.base_seed for run in runs})))
    searched: dict[str, object] = {
        "match_forget": typical.target if all(run.target == typical.target for run in runs) else None
    }
    searched["order_rounds"] = max((run.match.order_rounds or 0 for run in runs if run.match), default=0) or None
    searched["param"] = typical.spec.comparison().param_as_asked
    return options.resolve(typical.spec.shared() | lists | here | searched)


def further_comparisons(settings: Comparison) -> list[Comparison]:
    """Return what tells more about the order: many shuffles or, at equal forgetting, other targets."""
    if settings.match_forget is None:
        wanted = [settings.replace(order=[RANDOM], seeds=range(SHUFFLES))]
    else:
        wanted = [settings.replace(match_forget=target) for target in CURVE_TARGETS]
    return [] if settings.computed_orders else [own for comparison in wanted for own in comparison.per_base_seed()]


def with_further_runs(runs: Sequence[Run]) -> list[Run]:
    """Add the runs of the `further_comparisons` that have ended, on the same original models."""
    known, bases = {(run.id, run.target) for run in runs}, {run.provenance.base for run in runs}
    ended = [run for run in comparisons.results(further_comparisons(settings_here(runs))) if run.status in FINAL]
    return [*runs, *(run for run in ended if (run.id, run.target) not in known and run.provenance.base in bases)]


def commands(runs: Sequence[Run]) -> list[str]:
    """Return a command for each comparison among the runs. Those from the Python API have none."""
    lines = []
    for own in series.set_ups(runs):
        with suppress(UserError):
            lines.append(command_line(settings_here(own), lookup.local_forget_name(own[0])))
    return lines


def settings_to_try(shown: Shown) -> Comparison | None:
    """Return those of a step of the tour. Those of runs are for one seed, on this machine's usual original model."""
    if not shown.like:
        return options.resolve(shown.settings) if shown.settings else None
    settings = settings_here(shown.like)
    return settings.replace(seeds=[0], base_seed=0, more_bases=(), order_rounds=min(settings.order_rounds, 4))
