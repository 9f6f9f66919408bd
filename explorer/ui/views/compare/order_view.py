"""Does the order matter, judged on exactly the runs that are shown."""

from collections.abc import Sequence

import streamlit as st

from explorer.answers import comparison, order
from explorer.loading import repeating
from explorer.records.runs import Run, ids
from explorer.store import library
from explorer.ui import answer_layout, links
from explorer.ui.panels import order_panel


def show(runs: Sequence[Run]) -> None:
    view = comparison.about_orders(library, runs, links.current(), repeating.with_further_runs)
    choices = {choice.name: choice for choice in view.choices}
    if "among" in choices:
        links.offer(st.selectbox, choices["among"], width=600)
    order_panel.show(view)
    if "level" in choices:
        links.offer(st.select_slider, choices["level"])


def along_the_run(runs: Sequence[Run]) -> None:
    answer_layout.show(
        "along", order.along_the_run(library, runs, links.offer(st.select_slider, comparison.PASSING)), str(ids(runs))
    )
