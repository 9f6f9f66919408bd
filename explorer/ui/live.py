"""A comparison as it runs."""

from functools import lru_cache
from typing import NamedTuple

import streamlit as st

from explorer.analysis import lookup, series, trajectories
from explorer.charts import equal, histograms, paths
from explorer.data import datasets
from explorer.jobs import classroom
from explorer.records import Run
from explorer.spec.request import Request, of_jobs
from explorer.spec.settings import Comparison
from explorer.store import library, local, queue
from explorer.ui import board, shared, wall
from explorer.wording import ends
from explorer.wording.escaping import markdown

REFRESH_SECONDS = 0.4


class _Moment(NamedTuple):
    walls: wall.Prepared | None
    charts: bytes
    caption: str


@lru_cache(64)
def _cached_curves(settings: Comparison) -> list[trajectories.Curve]:
    """Shipped runs with these settings. A run of more or fewer epochs follows the same path, so it counts."""
    shipped = lookup.renumbered(library.shipped_table(), settings)
    rows = lookup.with_settings(shipped, settings, free=[] if settings.searches() else ["epochs"])
    return trajectories.curves(series.group(library.of_rows(rows)), library.points(rows.id.tolist()))


def _data(run: Run) -> str:
    return f"data from {run.provenance.data_source}" + (f", {subset}" if (subset := run.provenance.subset) else "")


def _caption(live: Run | None, shipped: Run | None) -> str:
    notes = [f"{ends.live_sample([live])} This run uses {_data(live)}."] if live else []
    which = "Faint lines" if live else "The lines"
    return " ".join(notes + ([f"{which} are shipped runs with these settings ({_data(shipped)})."] if shipped else []))


def _board(name: str, status: str | None, settings: Comparison) -> _Moment:
    """Before a launch there is no status."""
    runs = local.results(settings.each_base()) if status else []
    groups, behind = series.group(runs), _cached_curves(settings)
    curves = trajectories.curves(groups, library.points([run.id for run in runs]))
    live, shipped = runs[0] if runs else None, behind[0].series.runs[0] if behind else None
    if status is None:  # with nothing in front of them, they need not be faint
        curves, behind = behind, []
    another_base = live and shipped and live.provenance.base != shipped.provenance.base
    behind_name = "Cached, another base" if another_base else "Cached"
    counts = datasets.describe(settings.dataset, settings.revision).counts(settings.training)[0]
    ended = status not in (None, "queued", "running")
    last = settings.steps(settings.forget_set.sizes(counts))
    if ended and status != "done" and runs:  # cut short
        last, behind = max(run.steps for run in runs), []
    figures = [
        paths.plane(curves, behind=behind, behind_name=behind_name),
        *(
            paths.over_time(curves, y, last=last, behind=behind, behind_name=behind_name)
            for y in ("forget_acc", "retain_acc")
        ),
    ]
    latest = settings.but(base_seed=runs[-1].spec.base_seed) if runs else settings
    if runs and (scores := library.scores(latest, runs[-1].provenance.base)):
        remembered = all(run.weights_only for run in runs) and settings.batchnorm == "update" and status == "done"
        figures.insert(2, histograms.by_ordering(groups, scores, library.visits([run.id for run in runs]), remembered))
    known = local.searches(latest) if status else {}
    if searches := [known[each.id] for each in latest.distinct_searches() if each.id in known]:
        figures.insert(len(figures) if runs else 0, equal.trials(searches))
    for figure in figures:
        figure["layout"]["height"] = 255
    fates = (
        wall.recorded(runs, latest=not ended)
        if status
        else wall.recorded([run for curve in curves for run in curve.series.runs])
    )
    walls = wall.prepare(fates, play=False if ended else None if status else True) if fates else None
    return _Moment(
        walls, board.content(figures, name, led=True), _caption(live, shipped if behind or not status else None)
    )


def _show(moment: _Moment) -> None:
    with st.container():
        if moment.walls:
            wall.mount(moment.walls)
    board.mount("live", moment.charts)
    st.caption(markdown(moment.caption))


def charts(jobs: list[queue.Job]) -> None:
    status, name = next((job.status for job in jobs if job.active), jobs[-1].status), ",".join(job.id for job in jobs)
    seconds = 1 if classroom.in_session() else REFRESH_SECONDS / 2
    key = name, status, jobs[0].created
    _show(shared.recent(key, seconds, lambda: _board(name, status, of_jobs([job.request for job in jobs]))))


def preview(settings: Comparison) -> None:
    """Before any launch: the empty charts, with the shipped runs where there are some."""
    name = Request(settings=settings).id
    moment = shared.recent(name, 60, lambda: _board(name, None, settings))
    shipped = " Until then, these are shipped runs with these settings." if moment.caption else ""
    st.markdown(f"Press **Launch** to make a model forget in each order, and watch them part.{shipped}")
    _show(moment)
