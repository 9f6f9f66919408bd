"""Getting the pictures of runs that lack them, and downloading their samples' outcomes."""

from collections.abc import Mapping, Sequence

import streamlit as st

from explorer.analysis.sample_history import MAX_LINES, MAX_PICTURES, SampleHistory, stored_table
from explorer.records.runs import Run, ids
from explorer.spec.request import about_run
from explorer.store import library
from explorer.ui import job_controls
from explorer.ui.panels import repeat_panel
from explorer.wording import escaping


def offer(runs: Sequence[Run]) -> None:
    """Offer a repeat for runs that have no pictures, or only a sample of them."""
    tracked_by_run = library.tracked_samples(ids(runs))
    own = [run for run in runs if run.final and library.is_runnable(run)]
    most = min(MAX_PICTURES if runs[0].spec.task.has_classes else MAX_LINES, runs[0].sizes.forget_train)
    if any(run.id not in tracked_by_run for run in runs):
        st.caption("Some of these runs were made without recording per-sample outcomes.")
    if foreign := [run for run in runs if run.id not in tracked_by_run and not library.is_runnable(run)]:
        repeat_panel.offer_here("Run the same settings here", foreign)
    if older := [run for run in own if run.id not in tracked_by_run]:
        job_controls.offer("Repeat them to see the pictures", [about_run("pictures", run.spec) for run in older])
    elif sampled := [run for run in own if len(tracked_by_run[run.id].followed) < most]:
        requests = [about_run("pictures", run.spec, followed=most) for run in sampled]
        job_controls.offer(f"Repeat them and follow {most:,} {runs[0].words.samples}", requests)


def download(histories: Mapping[str, SampleHistory]) -> None:
    def file() -> bytes:
        return escaping.csv(stored_table(library, list(histories.values())))

    st.download_button("Per-sample outcomes (CSV)", file, "samples.csv", on_click="ignore")
