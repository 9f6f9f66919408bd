"""A comparison as it runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import streamlit as st

from explorer.analysis import lookup, series, trajectories
from explorer.analysis.order_range import OrderRange, order_range
from explorer.charts import histograms, matched_forgetting, paths
from explorer.charts.order_range import band
from explorer.charts.record import Chart
from explorer.data import datasets
from explorer.jobs import classroom, client
from explorer.records import Run, ids
from explorer.reports import Search
from explorer.spec.request import Request, merge_bases
from explorer.spec.settings import Comparison
from explorer.store import comparisons, library, queue
from explorer.ui import chart_grid, shared_cache, wall
from explorer.wording import order_range as range_wording
from explorer.wording import results_table
from explorer.wording.escaping import markdown

REFRESH_SECONDS = 0.4
WORTH_WAITING_SECONDS = 2


class _Moment(NamedTuple):
    walls: wall.Prepared | None
    charts: bytes
    caption: str
    headline: str = ""  # while an order is being computed


@lru_cache(64)
def _cached_curves(settings: Comparison) -> list[trajectories.Curve]:
    """Return shipped runs with these settings. A run of more or fewer epochs follows the same path, so it counts."""
    shipped = lookup.renumbered(library.shipped_table(), settings)
    rows = lookup.with_settings(shipped, settings, free=[] if settings.searches() else ["epochs"])
    return trajectories.curves(series.group(library.runs_from_table(rows)), library.points(rows.id.tolist()))


def _data(run: Run) -> str:
    return f"data from {run.provenance.data_source}" + (f", {subset}" if (subset := run.provenance.subset) else "")


def _caption(live: Run | None, cached: list[trajectories.Curve]) -> str:
    shipped = cached[0].series.runs[0] if cached else None
    notes = [f"{results_table.live_sample([live])} This run uses {_data(live)}."] if live else []
    which = "Faint lines" if live else "The lines"
    return " ".join(notes + ([f"{which} are shipped runs with these settings ({_data(shipped)})."] if shipped else []))


def _planned_steps(settings: Comparison) -> int:
    counts = datasets.describe(settings.dataset, settings.revision).counts(settings.training)[0]
    return sum(settings.epoch_steps(settings.data_sizes(counts)))


def _paths(curves: list[trajectories.Curve], last: int, **behind: Any) -> list[Chart]:
    along = [paths.over_time(curves, y, last=last, **behind) for y in ("forget_acc", "retain_acc")]
    return [paths.plane(curves, **behind), *along]


def _content(figures: list[Chart], name: str) -> bytes:
    return chart_grid.content([replace(chart, height=255) for chart in figures], name, led=True)


def _before(name: str, settings: Comparison) -> _Moment:
    curves = _cached_curves(settings)
    runs = [run for curve in curves for run in curve.series.runs]
    walls = wall.prepare(histories, play=True) if (histories := wall.recorded(runs)) else None
    return _Moment(walls, _content(_paths(curves, _planned_steps(settings)), name), _caption(None, curves))


def _range_so_far(settings: Comparison, runs: list[Run], searches: list[Search]) -> OrderRange | None:
    if not (found := [(search.order, search.found) for search in searches if search.found]):
        return None
    same_base = [run for run in runs if run.spec.base_seed == settings.base_seed]
    return order_range(same_base, found, searches[0].target)


def _launched(name: str, status: str, jobs: list[queue.Job]) -> _Moment:
    settings = merge_bases([job.request for job in jobs])
    runs, behind, last = comparisons.results_of_jobs(jobs), _cached_curves(settings), _planned_steps(settings)
    groups, ended = series.group(runs), status not in ("queued", "running")
    if ended and status != "done" and runs:  # cut short
        last, behind = max(run.steps for run in runs), []
    another_base = runs and behind and runs[0].provenance.base != behind[0].series.runs[0].provenance.base
    curves = trajectories.curves(groups, library.points(ids(runs)))
    figures = _paths(curves, last, behind=behind, behind_name="Cached, another base" if another_base else "Cached")
    latest = settings.replace(base_seed=runs[-1].spec.base_seed) if runs else settings
    if runs and (scores := library.scores(latest, runs[-1].provenance.base)):
        remembered = all(run.weights_only for run in runs) and settings.batchnorm == "update" and status == "done"
        figures.insert(2, histograms.by_ordering(groups, scores, library.visits(ids(runs)), remembered))
    known = comparisons.searches(latest, runs[-1].provenance.base if runs else jobs[0].base)
    searches = [known[each.id] for each in latest.distinct_searches() if each.id in known]
    if of_rates := [search for search in searches if not search.found]:
        figures.insert(len(figures) if runs else 0, matched_forgetting.trials(of_rates))
    headline = ""
    if status != "done" and (found := _range_so_far(latest, runs, searches)):
        figures.insert(0, band(found))
        headline = f"So far: {range_wording.sentence(found)} {range_wording.CAVEAT}"
    histories = wall.recorded(runs, latest=not ended)
    walls = wall.prepare(histories, play=False if ended else None) if histories else None
    return _Moment(walls, _content(figures, name), _caption(runs[0] if runs else None, behind), headline)


def _show(moment: _Moment) -> None:
    with st.container():
        if moment.headline:
            st.info(markdown(moment.headline))
        elif moment.walls:
            wall.mount(moment.walls)
    chart_grid.mount("live", moment.charts)
    st.caption(markdown(moment.caption))


def charts(jobs: list[queue.Job]) -> None:
    status, name = next((job.status for job in jobs if job.active), jobs[-1].status), ",".join(job.id for job in jobs)
    seconds = 1 if classroom.is_active() else REFRESH_SECONDS / 2
    key = name, status, jobs[0].created
    _show(shared_cache.recent(key, seconds, lambda: _launched(name, status, jobs)))


def has_result(jobs: Sequence[queue.Job]) -> bool:
    """Return whether all runs have ended. Their BatchNorm ablation may still be under way."""
    return all(not job.active or (job.phase == "ablate" and not job.request.settings.computed_orders) for job in jobs)


def worth_showing(jobs: Sequence[queue.Job]) -> bool:
    return has_result(jobs) and client.seconds_left(jobs) > WORTH_WAITING_SECONDS


def preview(settings: Comparison) -> None:
    """Show, before any launch: the empty charts, with the shipped runs where there are some."""
    name = Request(settings=settings).id
    moment = shared_cache.recent(name, 60, lambda: _before(name, settings))
    shipped = " Until then, these are shipped runs with these settings." if moment.caption else ""
    st.markdown(f"Press **Launch** to make a model forget in each order, and watch them part.{shipped}")
    _show(moment)
