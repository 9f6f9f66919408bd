"""Charts that update in place. `st.plotly_chart` would remount on every change, and lose zoom and legend choices."""

import json
from collections.abc import Sequence
from pathlib import Path

import plotly
import streamlit as st
from streamlit.components import v1

from explorer.charts.style import Figure

_SCRIPT = Path(__file__).with_suffix(".js").read_text("utf-8")
_component = st.components.v2.component("board", js=_SCRIPT, isolate_styles=False)


@st.cache_resource(show_spinner=False)
def _plotly_url() -> str:
    """Declaring a component is the one public way to have Streamlit serve a folder: here, plotly's own script."""
    folder = v1.declare_component("plotly", path=Path(plotly.__file__).parent / "package_data")
    return f"component/{folder.name}/plotly.min.js"


def content(figures: Sequence[Figure], revision: str = "", columns: int = 2, play: bool | None = None) -> str:
    """Zoom and legend choices last while `revision` does. With `play` there is a player; if true, it starts itself."""
    lines = [trace for trace in figures[0]["data"] if "at" in trace.get("meta", ())] if play is not None else []
    steps = sorted({step for trace in lines for step in trace["meta"]["at"]}) or None
    return json.dumps({"figures": figures, "revision": revision, "columns": columns, "steps": steps, "autoplay": play})


def mount(key: str, prepared: str) -> None:
    _component(key=f"board-{key}", data={"content": prepared, "plotly": _plotly_url()})


def show(key: str, figures: Sequence[Figure], revision: str = "", columns: int = 2, play: bool | None = None) -> None:
    mount(key, content(figures, revision, columns, play))
