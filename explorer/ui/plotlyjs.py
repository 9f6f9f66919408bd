"""Serving plotly's own script, which spends most of a second on setting up maps and 3D charts that no page draws."""

import re
from importlib.resources import files

import streamlit as st
from streamlit.components import v1

from explorer.paths import atomic, home

_ALL_KINDS = re.compile(r"\.register\(\[((?:[\w$]+\(\),?){40,})\]\)")


def on_demand(script: str) -> str:
    """Rewrite plotly's script so that its kinds of chart are only listed. `scripts/plotly.js` sets up those in use."""
    return _ALL_KINDS.sub(lambda call: f".waiting=[{call[1].replace('()', '')}]", script)


@st.cache_resource(show_spinner=False)
def url() -> str:
    """Return the address of plotly's script.

    Declaring a component is the one public way to have Streamlit serve a folder.
    """
    script = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    with atomic(home("scripts") / "plotly.min.js") as scratch:
        scratch.write_text(on_demand(script), "utf-8")
    return f"component/{v1.declare_component('plotly', path=home('scripts')).name}/plotly.min.js"
