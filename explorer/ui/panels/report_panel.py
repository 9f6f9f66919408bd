"""One file to send."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from explorer.records.runs import Run
from explorer.spec import catalog
from explorer.ui import links
from explorer.web import document, reports


def download(
    key: str, contents: Callable[[], document.Document], has_own_data: bool = False, label: str = "Report (HTML)"
) -> None:
    with st.container(horizontal=True, vertical_alignment="center", width="content"):
        button = st.empty()
        own_pictures = has_own_data and st.checkbox("With my own pictures or text", key=f"own-pictures-{key}")
        button.download_button(
            label,
            lambda: document.render(contents(), own_pictures),
            f"{key}.html",
            key=f"report-{key}",
            help="One page that opens from disk, with no install and no network.",
            on_click="ignore",
            icon=":material/download:",
        )


def of_runs(runs: Sequence[Run]) -> None:
    has_own_data = any(run.spec.dataset not in catalog.DATASETS for run in runs)
    download("report", partial(reports.of_runs, runs, links.current()), has_own_data)
