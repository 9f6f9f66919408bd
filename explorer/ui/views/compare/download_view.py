"""Figures, tables, bundles and weights to take away."""

from collections.abc import Callable, Sequence

import streamlit as st

from explorer.analysis import series
from explorer.answers import comparison
from explorer.charts import printing
from explorer.charts.record import Chart
from explorer.records.runs import FINAL, Run, ids
from explorer.records.tables import for_export, points_for_export, runs_table
from explorer.records.trajectories import Point
from explorer.spec.request import about_run
from explorer.store import library, weights
from explorer.ui import job_controls, links
from explorer.ui.panels import storage_panel
from explorer.ui.views.compare import outcome_view
from explorer.wording import escaping, latex, results_table


def _weights(runs: Sequence[Run]) -> None:
    own = {run.id: (g.label, run) for g in series.group(runs) for run in g.done if library.is_runnable(run)}
    if not own:
        st.caption("Only finished runs made on this machine have weights to download.")
        return
    shown = {name: f"{label}, seed {run.spec.seed} ({name})" for name, (label, run) in own.items()}
    _, run = own[st.selectbox("Final weights of", list(own), format_func=shown.__getitem__)]
    if weights.is_intact(path := weights.run_path(run.id)):
        st.download_button("Weights (safetensors)", path.read_bytes, path.name, on_click="ignore")
    else:
        st.caption("These weights were dropped to stay under the disk cap, or stayed on another machine.")
        job_controls.offer("Repeat the run to get them", [about_run("weights", run.spec)])


def show(runs: Sequence[Run]) -> None:
    drawn = comparison.drawing_choices(links.current())

    def figures() -> list[Chart]:
        return [*outcome_view.trajectory_figures(runs, *drawn).values(), *outcome_view.class_figures(runs)]

    def points() -> bytes:
        exported = points_for_export(library.table(Point, ids(runs)), runs[0].spec.task)
        return escaping.csv(series.with_settings(exported, runs))

    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "Figures (PDF)": ("figures.zip", lambda: printing.pdfs(figures())),
        "Table (CSV)": ("table.csv", lambda: escaping.csv(results_table.table(runs))),
        "Table (LaTeX)": (
            "table.tex",
            lambda: latex.table(
                results_table.table(runs), results_table.title(runs), results_table.provenance_notes(runs)
            ),
        ),
        "Every run (CSV)": ("runs.csv", lambda: escaping.csv(for_export(runs_table(runs)))),
        "Trajectories (CSV)": ("points.csv", points),
    }
    if any(run.status in FINAL for run in runs):
        files["Bundle (zip)"] = "runs.zip", lambda: storage_panel.bundle(runs)
    with st.container(horizontal=True):
        for label, (file, make) in files.items():
            st.download_button(label, make, file, on_click="ignore")
    st.caption(
        "The PDF figures are a column wide, and the LaTeX table needs booktabs. A bundle opens these runs on another "
        "machine. Every other chart and table has its own download beneath it."
    )
    _weights(runs)
