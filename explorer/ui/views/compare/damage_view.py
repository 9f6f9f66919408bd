"""Which classes were hurt, and where the forgotten one went."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.charts import outcomes
from explorer.charts.record import Chart
from explorer.records import Run, ids
from explorer.ui import chart_grid


def figures(runs: Sequence[Run]) -> list[Chart]:
    groups = series.group([run for run in runs if run.final and run.classes == runs[0].classes])
    return [outcomes.damage(groups), outcomes.destinations(groups)] if groups else []


def show(runs: Sequence[Run]) -> None:
    chart_grid.show("damage", figures(runs), str(ids(runs)))
    st.caption(
        "On the whole test split, as means over seeds. Shown for finished runs that have the first run's classes."
    )
