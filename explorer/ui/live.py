"""A comparison as it runs."""

import time
from functools import lru_cache

import streamlit as st

from explorer.analysis import lookup, series, trajectories
from explorer.analysis.text import markdown
from explorer.charts import histograms, paths
from explorer.data import datasets
from explorer.request import Request
from explorer.spec import Comparison
from explorer.store import library, queue
from explorer.ui import board

REFRESH_SECONDS = 0.3


@lru_cache(64)
def _cached_curves(settings: Comparison) -> list[trajectories.Curve]:
    """Shipped runs with these settings. A run of more or fewer epochs follows the same path, so it counts."""
    ids = lookup.with_settings(library.shipped_table(), settings, free=["epochs"]).id.tolist()
    info = datasets.describe(settings.dataset, settings.revision)
    # Another copy of the data may number its classes differently.
    runs = [
        run
        for run in library.runs(ids)
        if not info.fingerprint or run.class_name == info.classes[settings.forget_class]
    ]
    return trajectories.curves(series.group(runs), library.points([run.id for run in runs]))


@st.cache_resource(max_entries=64, show_spinner=False)
def _board(name: str, moment: tuple[str, float], _settings: Comparison, _launched: bool) -> tuple[str, str]:
    """The charts and their caption, built once a moment for all who watch."""
    runs = library.found([spec.id for spec in _settings.runs()]) if _launched else []
    groups, behind = series.group(runs), _cached_curves(_settings)
    curves = trajectories.curves(groups, library.points([run.id for run in runs]))
    notes, behind_name = [], "Cached"
    if runs:
        sizes = runs[0].sizes
        notes.append(
            f"Curves use a fixed sample of the test split: {sizes.live_forget} forget and {sizes.live_retain} retain "
            "images."
        )
    if behind:
        shipped = behind[0].series.runs[0]
        if runs and shipped.provenance.base != runs[0].provenance.base:
            behind_name = "Cached, another base"
        subset = f", on {shipped.provenance.subset}" if shipped.provenance.subset else ""
        notes.append(
            f"Faint lines are shipped runs with these settings (data from {shipped.provenance.data_source}{subset})."
        )
    if runs:
        notes += [f"This run uses {runs[0].provenance.subset}."] * bool(runs[0].provenance.subset)
        notes += [f"The data is {runs[0].provenance.data_source}."] * ("lossy" in runs[0].provenance.data_source)
    counts = datasets.describe(_settings.dataset, _settings.revision).counts(_settings.training)[0]
    last = _settings.steps(counts[_settings.forget_class])
    figures = [
        paths.plane(curves, behind=behind, behind_name=behind_name),
        *(
            paths.over_time(curves, y, last=last, behind=behind, behind_name=behind_name)
            for y in ("forget_acc", "retain_acc")
        ),
    ]
    if runs and (scores := library.scores(_settings, runs[0].provenance.base)):
        remembered = all(run.weights_only for run in runs) and _settings.batchnorm == "update" and moment[0] == "done"
        figures.insert(2, histograms.by_ordering(groups, scores, remembered))
    for figure in figures:
        figure["layout"]["height"] = 255
    return board.content(figures, name), " ".join(notes)


def _show(prepared: str, notes: str) -> None:
    board.mount("live", prepared)
    st.caption(markdown(notes))


def charts(jobs: list[queue.Job]) -> None:
    (job,) = jobs
    moment = job.status, time.time() // REFRESH_SECONDS if job.active else job.created
    _show(*_board(job.id, moment, job.request.settings, True))


def preview(settings: Comparison) -> None:
    """Before any launch: the empty charts, with the shipped runs where there are some."""
    _show(*_board(Request(settings=settings).id, ("preview", 0), settings, False))
