"""A few finished runs: their trajectories, and their table with the way to Compare."""

import streamlit as st

from explorer.analysis import series, trajectories
from explorer.charts import paths
from explorer.records import Run
from explorer.store import library
from explorer.ui import chart_grid, links
from explorer.ui.panels import table_panel
from explorer.wording import results_table


def paths_by(runs: list[Run], x: str) -> None:
    points = library.points([run.id for run in runs])
    if x == "epoch" and points.epoch.max() > 2:
        offered = {"all": "Every evaluation", "ends": "Ends of epochs only"}
        chosen = links.choice(
            st.segmented_control,
            "Points",
            "points",
            list(offered),
            shown=offered.__getitem__,
            label_visibility="collapsed",
        )
        points = points[points.epoch % 1 == 0] if chosen == "ends" else points
    curves = trajectories.curves(series.group(runs), points)
    figures = [paths.over_time(curves, "forget_acc", x), paths.plane(curves), paths.over_time(curves, "retain_acc", x)]
    chart_grid.show("cached", figures, runs[0].id, columns=3)
    st.caption(results_table.live_sample(runs))


def table(runs: list[Run]) -> None:
    table_panel.show(runs)
    links.to_compare("Open in Compare", runs)
