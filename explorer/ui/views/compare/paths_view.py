"""Trajectories, side by side."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from explorer.charts import comparison
from explorer.charts.record import Chart
from explorer.records import Run, ids
from explorer.store import library
from explorer.ui import chart_grid, elements, links
from explorer.ui.panels import classes_panel
from explorer.wording import results_table


def controls() -> tuple[str, bool]:
    """Draw the controls for the time axis, and whether each seed is drawn."""
    with st.container(horizontal=True, vertical_alignment="center"):
        hidden: dict[str, Any] = {"label_visibility": "collapsed"}
        x = links.choice(st.segmented_control, "Time", "x", ["step", "epoch"], shown="By {}".format, **hidden)
        seeds = {"band": "Seeds as a band", "single": "Each seed"}
        singles = links.choice(st.segmented_control, "Seeds", "seeds", list(seeds), shown=seeds.__getitem__, **hidden)
    return x, singles == "single"


def figures(runs: Sequence[Run], x: str, singles: bool) -> dict[str, Chart]:
    return comparison.figures(runs, library.points(ids(runs)), library.steps(ids(runs)), x, singles)


def show(runs: Sequence[Run]) -> None:
    classes_panel.show(runs)
    x, singles = controls()
    drawn = figures(runs, x, singles)
    chart_grid.show("paths", list(drawn.values())[:6], f"{ids(runs)}{x}", columns=3, play=False)
    notes = [results_table.live_sample(runs), "Lines are means over seeds; the pale bands span them."]
    if "weight_space" in drawn:
        notes.append("Weight space is a 64-number sketch of θ − θ₀ on its two principal axes, each to its own scale.")
    else:
        notes.append("There is no picture of weight space: it needs runs from one base whose weights moved.")
    elements.caption(notes)
