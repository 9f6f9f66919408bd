"""What each run retains as it passes a forget accuracy."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series, threshold_crossings, trajectories
from explorer.charts import paths
from explorer.records import Run, ids
from explorer.store import library
from explorer.ui import chart_grid, elements, links
from explorer.wording import results_table
from explorer.wording import threshold_crossings as crossings_wording
from explorer.wording.escaping import markdown


def show(runs: Sequence[Run]) -> None:
    st.markdown("Stop each run as it passes the **same** forget accuracy, and compare what it retains at that moment.")
    target = links.choice(st.select_slider, "Forget accuracy (%)", "target", range(0, 100, 5), 50)
    groups, points = series.group(runs), library.points(ids(runs))
    found = threshold_crossings.crossings_by_series(groups, points, target)
    st.info(markdown(crossings_wording.verdict(found)))
    plane = paths.plane(trajectories.seed_by_seed(trajectories.curves(groups, points)), target=target)
    chart_grid.show("along", [plane], str(ids(runs)))
    elements.table(crossings_wording.table(found), f"On passing {target} percent", [results_table.live_sample(runs)])
    elements.caption(
        [
            results_table.live_sample(runs),
            "Figures are read off the straight line between two evaluations. A rebound is forget accuracy coming "
            "back, as it can while BatchNorm updates.",
        ]
    )
