"""Charts that update in place. `st.plotly_chart` would remount on every change, and lose zoom and legend choices."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import streamlit as st

from explorer.charts import printing, screen
from explorer.charts.record import Chart, Line
from explorer.ui import elements, plotlyjs


def component(*scripts: str) -> Callable[..., object]:
    """Make a Streamlit component from files of `scripts/`, of which the last has its name and its entry point."""
    texts = ((Path(__file__).parent / "scripts" / f"{name}.js").read_text("utf-8") for name in scripts)
    return st.components.v2.component(scripts[-1], js="\n".join(texts), isolate_styles=False)


_component, _reveal = component("player", "plotly", "chart_grid"), component("reveal")


def packed(value: object) -> bytes:
    """Encode a value as JSON. Streamlit passes bytes on as they are.

    Anything else it would encode again for every viewer.
    """
    return json.dumps(value, separators=(",", ":")).encode()


def content(
    figures: Sequence[Chart], revision: str = "", columns: int = 2, play: bool | None = None, led: bool = False
) -> bytes:
    """Encode charts for the browser.

    Zoom and legend choices last while `revision` does. With `play` there is a player; if true, it starts itself.

    If `led`, the charts follow the player of the page's walls instead.
    """
    lines = [mark for mark in figures[0].marks if isinstance(mark, Line)] if play is not None else []
    steps = sorted({step for line in lines for step in line.steps}) or None
    drawn = [screen.figure(chart) for chart in figures]
    player = {"steps": steps, "autoplay": play, "led": led}
    return packed({"figures": drawn, "revision": revision, "columns": columns, "plotly": plotlyjs.url()} | player)


def mount(key: str, prepared: bytes) -> None:
    _component(key=f"board-{key}", data=prepared)


def show(key: str, figures: Sequence[Chart], revision: str = "", columns: int = 2, play: bool | None = None) -> None:
    mount(key, content(figures, revision, columns, play))
    download(key, figures)


def download(key: str, figures: Sequence[Chart]) -> None:
    if figures:
        with st.container(key=f"downloads-{key}", horizontal=True, horizontal_alignment="right"):
            elements.download("PDF", lambda: printing.pdfs(figures), f"{key}.zip", key)


def reveal(news: str) -> None:
    """Scroll to this place if it is off the screen, once for each piece of news."""
    _reveal(key="reveal", data=news)
