"""What did the forgetting."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import cause, series
from explorer.charts import outcomes
from explorer.records import Run
from explorer.ui import board, work
from explorer.ui.panels import repeat_panel
from explorer.wording.cause import what_forgot
from explorer.wording.escaping import markdown


def show(runs: Sequence[Run]) -> None:
    """The split between weights and statistics, and the two runs that put it to the test."""
    if (sentence := what_forgot(runs)) is None:
        st.caption("There is no split to show: it needs a finished run of a model with BatchNorm.")
        return
    st.info(markdown(sentence))
    groups, parts = series.group([run for run in runs if run.weights_only]), cause.split(runs)
    board.show("split", [outcomes.split(groups, parts, measure) for measure in ("forget", "retain")])
    st.caption(
        "Weights only: the new weights with the old statistics. Statistics only: the old weights with the new ones."
    )
    settings = repeat_panel.settings_here(runs)
    with st.container(horizontal=True):
        frozen = st.button("Again with BatchNorm frozen", disabled=settings.batchnorm == "frozen")
        still = st.button("Again with rate 0", disabled=settings.lr == 0)
    if frozen or still:
        work.launch(settings.but(batchnorm="frozen") if frozen else settings.but(lr=0, match_forget=None))
