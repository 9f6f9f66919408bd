"""Figures, tables and weights to take away."""

from collections.abc import Callable, Sequence

import plotly.io
import streamlit as st

from explorer.analysis import series
from explorer.charts import comparison
from explorer.charts.style import titled
from explorer.records import Run, ids
from explorer.spec.request import Request
from explorer.store import library, weights
from explorer.ui import work
from explorer.ui.views.compare import damage_view
from explorer.wording import ends, escaping


def _page_of_figures(runs: Sequence[Run]) -> str:
    figures = [
        *comparison.figures(runs, library.points(ids(runs)), library.steps(ids(runs))).values(),
        *damage_view.figures(runs),
    ]
    charts = (
        plotly.io.to_html(titled(f), include_plotlyjs=i == 0, full_html=False, validate=False)
        for i, f in enumerate(figures)
    )
    method = escaping.plotly(" ".join(ends.method(runs)))
    return f'<!doctype html><meta charset="utf-8"><p>{method}</p>{"".join(charts)}'


def show(runs: Sequence[Run]) -> None:
    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "Figures (HTML)": ("figures.html", lambda: _page_of_figures(runs)),
        "Table (CSV)": ("table.csv", lambda: escaping.csv(ends.table(runs))),
        "Table (LaTeX)": ("table.tex", lambda: escaping.latex(ends.table(runs), ends.method(runs))),
        "Every run (CSV)": ("runs.csv", lambda: escaping.csv(library.outward(library.frame(runs)))),
        "Trajectories (CSV)": ("points.csv", lambda: escaping.csv(library.points(ids(runs)).drop(columns="sketch"))),
    }
    with st.container(horizontal=True):
        for label, (file, make) in files.items():
            st.download_button(label, make, file, on_click="ignore")
    st.caption("The camera button on any chart saves it as SVG.")
    own = {
        f"{g.label}, seed {run.spec.seed} ({run.id})": run
        for g in series.group(runs)
        for run in g.done
        if not run.shipped
    }
    if not own:
        st.caption("Only finished runs made on this machine have weights to download.")
        return
    run = own[st.selectbox("Final weights of", list(own))]
    if weights.whole(path := weights.run_path(run.id)):
        st.download_button("Weights (safetensors)", path.read_bytes, path.name, on_click="ignore")
    else:
        st.caption("These weights were dropped to stay under the disk cap.")
        work.offer("Repeat the run to get them", [Request(kind="weights", settings=run.spec.comparison())])
