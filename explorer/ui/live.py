"""A comparison as it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import streamlit as st

from explorer.analysis import lookup, series, trajectories
from explorer.analysis.order_range import OrderRange, order_range
from explorer.answers import outcome
from explorer.answers.record import Answer, Walls
from explorer.charts import histograms, matched_forgetting, paths
from explorer.charts.order_range import band
from explorer.charts.record import Chart
from explorer.data import datasets
from explorer.jobs import client
from explorer.records.runs import Run, ids
from explorer.records.searches import Search
from explorer.records.trajectories import Visit
from explorer.spec.comparison import Comparison
from explorer.spec.request import Request, merge_originals
from explorer.store import comparisons, library, queue
from explorer.ui import answer_layout, chart_grid, shared_cache, wall, watching
from explorer.web import payloads
from explorer.web.feeds import Content
from explorer.web.payloads import Payload
from explorer.wording import order_range as range_wording
from explorer.wording import outcome as outcome_wording
from explorer.wording import results_table

REFRESH_SECONDS = 0.1
WORTH_WAITING_SECONDS = 2
CHART_HEIGHT = 300
PARTS = FIRST, SCENE, WALLS, FURTHER = "first", "scene", "walls", "further"


class LiveView(NamedTuple):
    """All that is shown of a comparison at one time."""

    answer: Answer
    parts: Mapping[str, Payload]  # for the components


class Behind(NamedTuple):
    """An earlier result, drawn as faint lines in the place of the shipped runs."""

    name: str
    runs: list[Run]


@lru_cache(64)
def _shipped_runs(settings: Comparison) -> list[Run]:
    """Return shipped runs with these settings. A run of more or fewer epochs follows the same path, so it counts."""
    table = lookup.renumbered(library.shipped_table().query("dataset == @settings.dataset"), settings)
    very_same = table[(table.recipe == settings.recipe) & (table.eval_points == settings.eval_points)]
    rows = lookup.with_settings(very_same, settings)
    if rows["order"].nunique() < len(settings.order):
        rows = lookup.with_settings(table, settings, free=[] if settings.searches() else ["epochs"])
    return library.runs_from_table(rows)


@lru_cache(64)
def _shipped_curves(settings: Comparison) -> list[trajectories.Curve]:
    return outcome.curves(library, _shipped_runs(settings))


def _curves_of(run_ids: tuple[str, ...]) -> list[trajectories.Curve]:
    return shared_cache.recent(run_ids, 10, lambda: outcome.curves(library, library.existing_runs(run_ids)))


def examples(settings: Comparison) -> list[Run]:
    """Return the shipped runs that have these settings, with the epochs too."""
    runs = _shipped_runs(settings)
    return runs if all(run.spec.epochs == settings.epochs for run in runs) else []


def _data(run: Run) -> str:
    return f"data from {run.provenance.data_source}" + (f", {subset}" if (subset := run.provenance.subset) else "")


def _caption(live: Run | None, behind: list[trajectories.Curve]) -> str:
    notes = [f"{results_table.live_sample([live])} This run uses {_data(live)}."] if live else []
    if behind and (faint := behind[0].series.runs[0]).shipped:
        notes.append(f"{'Faint lines' if live else 'The lines'} are shipped runs with these settings ({_data(faint)}).")
    elif behind:
        notes.append("Faint lines are the earlier result.")
    return " ".join(notes)


def _planned_steps(settings: Comparison) -> int:
    counts = datasets.describe(settings.dataset, settings.revision).counts(settings.training)[0]
    return sum(settings.epoch_steps(settings.data_sizes(counts)))


def _trajectories(curves: list[trajectories.Curve], last: int, **behind: Any) -> list[Chart]:
    forget, retain = (paths.over_time(curves, y, last=last, **behind) for y in ("forget_acc", "retain_acc"))
    return [forget, paths.plane(curves, **behind), retain]


def _score_charts(settings: Comparison, runs: list[Run], has_ended: bool) -> list[Chart]:
    """Return the histogram, and the strips of difficulty against step."""
    if not runs or not (scores := library.scores_for_display(series.representative(runs[::-1]))):
        return []
    remembered = has_ended and settings.batchnorm == "update" and all(run.weights_only for run in runs)
    visited = series.group(runs), scores, library.rows(Visit, ids(runs))
    strips = [histograms.by_step(*visited)] if has_ended and settings.trains_on_forget else []
    return [histograms.by_ordering(*visited, remembered), *strips]


def _result(runs: list[Run]) -> Answer:
    return outcome.asked_of(library, runs) or Answer(outcome_wording.claim(runs), outcome_wording.details(runs))


def _live_view(
    name: str, answer: Answer, lines: list[Chart], score_charts: list[Chart], walls: Walls | None, caption: str
) -> LiveView:
    """Assemble the live view. The answer's own picture, if it has one, comes before the trajectories."""
    first, *further = (replace(chart, height=CHART_HEIGHT) for chart in (*answer.picture, *lines))
    top, further = [first, *score_charts[:1]], [*further, *score_charts[1:]]
    scene, states = wall.prepare(walls) if walls else ({}, {})
    grid = partial(payloads.chart_grid, plotly_url=chart_grid.plotly_url(), revision=name, led=True)
    below = grid(further, columns=3 if len(further) == 3 else 2, caption=caption)
    return LiveView(answer, {FIRST: grid(top), SCENE: scene, WALLS: states, FURTHER: below})


def _before(name: str, settings: Comparison) -> LiveView:
    curves, runs = _shipped_curves(settings), examples(settings)
    answer = _result(runs) if runs else Answer("Press Launch to make a model forget in each order.")
    if runs:
        answer = replace(answer, details=[*answer.details, "These are shipped runs: Launch runs them here."])
    walls = outcome.walls(library, runs)
    lines = _trajectories(curves, _planned_steps(settings), task=settings.task)
    return _live_view(name, answer, lines, _score_charts(settings, runs, True), walls, _caption(None, curves))


def _range_so_far(settings: Comparison, runs: list[Run], searches: list[Search]) -> OrderRange | None:
    if not (found_orders := [(search.order, search.found) for search in searches if search.found]):
        return None
    same_base = [run for run in runs if run.spec.base_seed == settings.base_seed]
    return order_range(same_base, found_orders, searches[0].target)


def launched(jobs: list[queue.Job], earlier: Behind | None = None) -> LiveView:
    settings, has_ended = merge_originals([job.request for job in jobs]), has_result(jobs)
    runs, last = comparisons.results_of_jobs(jobs), _planned_steps(settings)
    behind = _curves_of(tuple(ids(earlier.runs))) if earlier else _shipped_curves(settings)
    is_cut_short = any(job.status in ("cancelled", "failed") for job in jobs)
    if runs and is_cut_short:
        last, behind = max(run.steps for run in runs), []
    elif earlier:
        last = max(last, *(run.steps for run in earlier.runs))
    is_other_model = runs and behind and runs[0].provenance.base != behind[0].series.runs[0].provenance.base
    behind_name = earlier.name if earlier else "Shipped, from other weights" if is_other_model else "Shipped"
    curves = outcome.curves(library, runs)
    lines = _trajectories(curves, last, behind=behind, behind_name=behind_name, task=settings.task)

    latest = settings.replace(base_seed=runs[-1].spec.base_seed) if runs else settings
    known = comparisons.searches(latest, runs[-1].provenance.base if runs else jobs[0].base)
    searches = [known[search.id] for search in latest.distinct_searches() if search.id in known]
    if of_rates := [search for search in searches if not search.found and settings.has_lr]:
        lines.insert(len(lines) if runs else 0, matched_forgetting.trials(of_rates, settings.task.words))

    answer = _result(runs) if has_ended and runs else Answer("No run has finished." if has_ended else "Unlearning…")
    if (not has_ended or is_cut_short) and (so_far := _range_so_far(latest, runs, searches)):
        answer = Answer(f"So far: {range_wording.sentence(so_far)}", range_wording.details(so_far), [band(so_far)])
    walls = outcome.walls(library, runs, play=False if has_ended else None, latest=not has_ended)
    histogram, caption = _score_charts(settings, runs, has_ended), _caption(runs[0] if runs else None, behind)
    return _live_view(",".join(job.id for job in jobs), answer, lines, histogram, walls, caption)


def _headline(answer: Answer) -> Content:
    return {"headline": [answer.claim, " ".join(answer.details)]}


def details(earlier: Behind | None) -> watching.Details:
    """Return what the feed of a running comparison has. Once the runs have ended, the page draws their result."""

    def parts(jobs: list[queue.Job]) -> Content:
        view = launched(jobs, earlier)
        return _headline(view.answer) | {"parts": view.parts}

    def ending(jobs: list[queue.Job]) -> Content:
        runs = comparisons.results_of_jobs(jobs) if has_result(jobs) else []
        return _headline(_result(runs)) if runs else {}

    return watching.Details(str(earlier and (earlier.name, ids(earlier.runs))) + "live", parts, ending, worth_showing)


def fed(channel: str) -> Mapping[str, Payload]:
    """Return parts that only tell the components where their content comes from."""
    return {name: {"fedBy": f"{channel} {name}"} for name in PARTS}


def preview(settings: Comparison) -> LiveView:
    """Return what is shown before any launch: the shipped runs where there are some, and else empty charts."""
    name = Request(settings=settings).id
    return shared_cache.recent(name, 60, lambda: _before(name, settings))


def show_claim(answer: Answer) -> None:
    with st.container(gap=None, key="live-claim"):
        answer_layout.claim(answer)


def show_first(parts: Mapping[str, Payload]) -> None:
    chart_grid.mount("live", parts[FIRST])


def show_the_rest(parts: Mapping[str, Payload]) -> None:
    wall.mount("live", wall.Prepared(parts[SCENE], parts[WALLS]))
    chart_grid.mount("further", parts[FURTHER])


def has_result(jobs: Sequence[queue.Job]) -> bool:
    """Return whether all runs have ended. Their BatchNorm ablation may still be under way."""
    return all(not job.active or (job.phase == "ablate" and not job.request.settings.computed_orders) for job in jobs)


def worth_showing(jobs: Sequence[queue.Job]) -> bool:
    return has_result(jobs) and client.seconds_left(jobs) > WORTH_WAITING_SECONDS
