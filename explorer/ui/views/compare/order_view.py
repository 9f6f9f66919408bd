"""Does the order matter, judged on exactly the runs that are shown."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import matched_forgetting, series
from explorer.answers import order
from explorer.records import Run, ids
from explorer.ui import answer_layout, links
from explorer.ui.panels import order_panel

AS_RUN = "as run"


def _one_comparison(runs: Sequence[Run]) -> Sequence[Run]:
    """Ask which comparison to judge, if the runs differ in more than order, seed and learning rate."""
    if len(comparisons := series.set_ups(runs, order.RATE_AND_TARGET)) == 1:
        return runs
    comparisons = [own for own in comparisons if len({run.spec.order for run in own}) > 1]
    if not comparisons:
        return []
    labels = {run.id: group.label for group in series.group(runs) for run in group.runs}
    names = [f"The {len(own)} runs like {labels[series.representative(own).id]}" for own in comparisons]
    places = range(len(comparisons))
    return comparisons[links.choice(st.selectbox, "Judge", "among", places, shown=names.__getitem__, width=600)]


def show(runs: Sequence[Run]) -> None:
    if not (judged := _one_comparison(runs)):
        st.subheader("No two of these runs differ in their order alone.", anchor=False)
        order_panel.show(series.set_ups(runs, order.RATE_AND_TARGET)[0], with_answer=False)
        return
    runs, panel = judged, st.container()
    levels = [AS_RUN, *sorted({*matched_forgetting.LEVELS, order.usual_level(runs)})]
    level = links.choice(st.select_slider, "Compare at a forget-train accuracy of (%)", "level", levels)
    with panel:
        order_panel.show(runs, None if level == AS_RUN else float(str(level)))


def along_the_run(runs: Sequence[Run]) -> None:
    target = links.choice(st.select_slider, "Forget accuracy (%)", "target", range(0, 100, 5), 50)
    answer_layout.show("along", order.along_the_run(runs, target), str(ids(runs)))
