"""Charts that update in place. `st.plotly_chart` would remount on every change, and lose zoom and legend choices."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import streamlit as st
from streamlit.components import v1

from explorer.charts import printing
from explorer.charts.record import Chart
from explorer.ui import elements
from explorer.web import assets, payloads


def component(name: str) -> Callable[..., object]:
    return st.components.v2.component(name, js=assets.component(name), isolate_styles=False)


_component, _reveal, _preload = map(component, ("chart_grid", "reveal", "preload"))


@cache
def url_of(name: str, folder: Path) -> str:
    """Declaring a component is the one public way to have Streamlit serve a folder."""
    return f"component/{v1.declare_component(name, path=folder).name}"


def plotly_url() -> str:
    return f"{url_of('plotly', assets.PLOTLY.parent)}/{assets.PLOTLY.name}"


def preload() -> None:
    _preload(key="preload", data=plotly_url())


def mount(key: str, payload: payloads.Payload) -> None:
    _component(key=f"board-{key}", data=payloads.packed(payload))


def show(key: str, figures: Sequence[Chart], revision: str = "", columns: int = 2, play: bool | None = None) -> None:
    mount(key, payloads.chart_grid(figures, plotly_url(), revision, columns, play))
    download(key, figures)


def download(key: str, figures: Sequence[Chart]) -> None:
    if figures:
        with st.container(key=f"downloads-{key}", horizontal=True, horizontal_alignment="right"):
            elements.download("PDF", lambda: printing.pdfs(figures), f"{key}.zip", key)


def reveal(news: str, key: str = "page") -> None:
    """Scroll to this place if it is off the screen, once for each piece of news."""
    _reveal(key=f"reveal-{key}", data=news)
