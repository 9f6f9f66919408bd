"""The guided tour. It needs nothing but the shipped results."""

import streamlit as st

from explorer.ui import chart_grid, links
from explorer.ui.views import tour

top = st.container()
with top, st.container(horizontal=True, vertical_alignment="center"):
    step = links.choice(
        st.segmented_control,
        "Step",
        "step",
        range(len(tour.STEPS)),
        shown=lambda number: str(number or "Start"),
        resets=["choice"],
        label_visibility="collapsed",
    )
    if step + 1 < len(tour.STEPS):
        onward = {"step": str(step + 1)}
        st.button(
            "Next" if step else "Take the tour", type="primary", on_click=links.update_query, args=(onward, ["choice"])
        )
    else:
        st.page_link(links.THEORY, label="On to the theory", icon=":material/function:")

with top:
    chart_grid.reveal(f"step {step}")
question, draw = tour.STEPS[step]
st.header(question if step else f"Unlearning Explorer: {question.lower()}", anchor=False)
with st.container(key=f"step-{step}"):
    draw()
if step + 1 < len(tour.STEPS):
    st.button(f"On to step {step + 1}", on_click=links.update_query, args=({"step": str(step + 1)}, ["choice"]))
