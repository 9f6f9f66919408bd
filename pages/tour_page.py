"""The guided tour. It needs nothing but the shipped results."""

from functools import partial

import streamlit as st

from explorer.answers.tour import STEPS
from explorer.ui import chart_grid, links
from explorer.ui.panels import report_panel
from explorer.ui.views import tour
from explorer.web import reports

top = st.container(gap=None)
with top, st.container(horizontal=True, vertical_alignment="center"):
    number = links.choice(
        st.segmented_control,
        "Step",
        "step",
        range(len(STEPS)),
        shown=lambda index: str(index or "Start"),
        resets=["choice"],
        label_visibility="collapsed",
    )
    onward = {"step": str(number + 1)}, ["choice"]
    if is_last := number + 1 == len(STEPS):
        st.page_link(links.THEORY, label="On to the theory", icon=":material/function:")
    else:
        st.button("Next" if number else "Take the tour", type="primary", on_click=links.update_query, args=onward)

with top:
    chart_grid.reveal(f"step {number}")
st.header(STEPS[number].question, anchor=False)
with st.container(key=f"step-{number}"):
    tour.show(number, STEPS[number])
with st.container(horizontal=True, horizontal_alignment="distribute"):
    if not is_last:
        st.button(f"On to step {number + 1}", on_click=links.update_query, args=onward)
    report_panel.download("tour", partial(reports.of_tour, links.current()), label="The whole tour (HTML)")
