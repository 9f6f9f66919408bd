"""Does the order matter: at one learning rate, along the run, at equal forgetting, and at the most."""

from collections.abc import Sequence

from explorer.analysis import matched_forgetting, one_rate, series, threshold_crossings, trajectories
from explorer.analysis.order_range import OrderRange, order_range
from explorer.analysis.significance import MIN_SEEDS, Difference, between_fixed_orders
from explorer.answers.record import Answer, Strip, Table
from explorer.charts import matched_forgetting as matched_charts
from explorer.charts import outcomes, paths
from explorer.charts.order_range import band
from explorer.records.library import Library
from explorer.records.runs import Run, ids
from explorer.records.searches import FoundOrder
from explorer.records.tables import runs_table
from explorer.records.trajectories import Point
from explorer.spec import catalog
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording import order_range as range_wording
from explorer.wording import results_table, significance
from explorer.wording import threshold_crossings as crossings_wording
from explorer.wording.counts import join_with_and
from explorer.wording.outcome import ONE_BATCH, mishaps

PICTURES = 8  # at each end of a computed order
RATE_AND_TARGET = ("lr", "match_forget")


def usual_level(runs: Sequence[Run]) -> float:
    """Return the forget accuracy to compare at: the runs' own target, or where most of them can be compared."""
    targets = {run.target for run in runs}
    level = targets.pop() if len(targets) == 1 else None
    level = matched_forgetting.default_level(matched_forgetting.curves(runs)) if level is None else level
    return int(level) if level % 1 == 0 else level  # as a link has it


def why_no_order_matters(runs: Sequence[Run]) -> Answer | None:
    if runs[0].spec.ignores_order:
        return Answer("No order can change this method.")
    if runs[0].is_one_batch:
        return Answer("The whole forget set is one batch, so no order can matter.", [ONE_BATCH])
    return None


def _pairs(differences: Sequence[Difference], measure: str, where: str) -> list[Table]:
    note = f"Each row is a test of its own; {significance.INTERVAL}, from the spread of the shuffles."
    title = f"Orders against each other, {where}"
    return [Table(significance.pairs(differences, measure), title, [note], prose=True)] if differences else []


def at_equal_forgetting(runs: Sequence[Run], level: float) -> Answer:
    """The runs may differ only in order, seed and learning rate."""
    drawn = matched_forgetting.curves(runs)
    verdict = matched_forgetting.verdict(drawn, level)
    misses = results_table.unmatched_notes([run for run in runs if run.target == level])
    details = [*matched_wording.details(verdict), *matched_wording.equivalent_rates(verdict), *misses]
    picture = [matched_charts.curves(drawn, level)] if drawn else []
    pairs = _pairs(verdict.pairs, verdict.words.retain.capitalize(), "at equal forgetting")
    return Answer(matched_wording.claim(verdict), details, picture, notes=[matched_wording.METHOD], tables=pairs)


def at_one_rate(runs: Sequence[Run]) -> Answer | None:
    """Compare each order with the shuffles. None unless the runs differ only in order and seed, and have both."""
    rows = runs_table(runs)
    if len({run.spec.lr for run in runs}) > 1 or not (differences := one_rate.against_random(rows)):
        return None
    significant = [catalog.label("order", difference.label) for difference in differences if difference.significant]
    if significant:
        claim = f"At one learning rate the order matters: luck does not explain {join_with_and(significant)}."
    elif max(difference.draws for difference in differences) < MIN_SEEDS:
        claim = f"It takes {MIN_SEEDS} shuffles to tell an order from luck."
    else:
        claim = "At one learning rate, no order ends further from the shuffles than luck could put it."
    details = [
        *(significance.at_one_rate(difference, runs[0].words) for difference in differences),
        *mishaps(series.group(runs)),
    ]
    between_orders = between_fixed_orders(one_rate.samples(rows))
    pairs = _pairs(between_orders, runs[0].words.forget.capitalize(), "at one learning rate")
    return Answer(claim, details, [outcomes.seed_cloud(rows)], tables=pairs)


def along_the_run(library: Library, runs: Sequence[Run], target: float) -> Answer:
    groups, points = series.group(runs), library.table(Point, ids(runs))
    crossings = threshold_crossings.crossings_by_series(groups, points, target)
    plane = paths.plane(trajectories.seed_by_seed(trajectories.curves(groups, points)), target=target)
    notes = [
        results_table.live_sample(runs),
        f"Figures are read off the straight line between two evaluations. A rebound is {runs[0].words.forget} "
        "coming back.",
    ]
    table = Table(crossings_wording.table(crossings), f"On passing {target} percent", notes)
    details = [f"Each run is read where it first crosses the line at {target}% {runs[0].words.forget}."]
    if ruined := sum(run.collapsed or run.status == "diverged" for run in runs):
        details.append(f"Further on, {ruined} of the {len(runs)} runs collapse or diverge.")
    return Answer(crossings_wording.verdict(crossings), details, [plane], False, tables=[table])


def computed_orders(library: Library, runs: Sequence[Run]) -> list[tuple[Run, FoundOrder]]:
    """Return the runs with a computed order that share the first one's original model and target."""
    matched = [run for run in runs if run.final and run.target is not None]
    computed = [(run, order) for run in matched if (order := library.found_order(run))]
    starts = [(run.provenance.base, run.target) for run, _ in computed]
    return [pair for pair, start in zip(computed, starts, strict=True) if start == starts[0]]


def first_of_each(computed: Sequence[tuple[Run, FoundOrder]]) -> dict[str, tuple[Run, FoundOrder]]:
    return {run.spec.order: (run, order) for run, order in reversed(computed)}


def range_of(library: Library, runs: Sequence[Run]) -> OrderRange | None:
    """Return the range that the runs' computed orders span, with the other orders that were matched beside them."""
    if not (computed := computed_orders(library, runs)):
        return None
    first = computed[0][0]
    beside = [run for run in runs if run.provenance.base == first.provenance.base]
    return order_range(beside, [(run.spec.order, order) for run, order in computed], first.target or 0)


def _ends(run: Run, found_order: FoundOrder) -> list[Strip]:
    count, name = min(PICTURES, len(found_order.samples) // 2), catalog.label("order", run.spec.order)
    places = [(sample, str(place)) for place, sample in enumerate(found_order.samples, 1)]
    heading = f"{name}: the first {count} samples and the last, by place"
    return [Strip(run, [*places[:count], *places[-count:]], heading)]


def how_much(library: Library, runs: Sequence[Run]) -> Answer | None:
    """Say how much any order was found to do. None unless a run has a computed order."""
    if (spanned := range_of(library, runs)) is None:
        return None
    first_seeds = first_of_each(computed_orders(library, runs)).values()
    return Answer(
        range_wording.sentence(spanned),
        range_wording.details(spanned),
        [band(spanned)],
        notes=[range_wording.origin(run.spec.order, order) for run, order in first_seeds],
        strips=[strip for run, order in first_seeds for strip in _ends(run, order)],
    )


def contest(library: Library, runs: Sequence[Run], own: str) -> Answer | None:
    """Place an order among the other runs. None until it and a computed one have ended."""
    if (spanned := range_of(library, runs)) is None or not any(run.spec.order == own for run in runs):
        return None
    claim, *details = range_wording.place_of(spanned, own)
    return Answer(claim, details, [band(spanned)], notes=results_table.provenance_notes(runs)[:2])


def does_it_matter(library: Library, runs: Sequence[Run], level: float | None = None) -> Answer:
    """Give the strongest answer that one comparison's runs allow, or the one at `level` if that is asked for."""
    if reason := why_no_order_matters(runs):
        return reason
    if level is None and (computed := how_much(library, runs)):
        return computed
    if level is None and all(run.target is None for run in runs) and (plain := at_one_rate(runs)):
        return plain
    return at_equal_forgetting(runs, usual_level(runs) if level is None else level)
