"""Does the order matter at equal forgetting, and is it beyond luck?"""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import equal, series
from explorer.charts import outcomes
from explorer.records import Run
from explorer.spec.orders import RANDOM
from explorer.spec.request import Request
from explorer.store import library
from explorer.ui import board, links, work
from explorer.ui.panels import equal_panel, repeat_panel
from explorer.wording import equal as equal_wording
from explorer.wording.escaping import markdown

SHUFFLES = 12


def _luck(runs: Sequence[Run]) -> None:
    rows = equal_panel.siblings(runs, [])
    if rows.empty or series.lead(runs).target is not None:  # matched runs share no rate
        return
    st.subheader("At one rate, is it beyond luck?", anchor=False)
    board.show("seeds", [outcomes.cloud(rows)], runs[0].id)
    shuffles = (rows["order"] == RANDOM).sum()
    if shuffles > 1:
        st.markdown(markdown(" ".join(map(equal_wording.rank, equal.ranks(rows)))))
    if shuffles < SHUFFLES and library.runnable(series.lead(runs)):
        many = repeat_panel.settings_here([series.lead(runs)]).but(order=[RANDOM], seeds=range(SHUFFLES))
        work.offer(f"Run {SHUFFLES} shuffles", [Request(settings=many)])


def show(runs: Sequence[Run]) -> None:
    lead, drawn = series.lead(runs), equal_panel.curves(runs)
    usual = equal.usual_level(drawn) if lead.target is None else lead.target
    usual = int(usual) if usual % 1 == 0 else usual  # as a link has it
    levels = sorted({*equal.LEVELS, usual})
    equal_panel.show(
        drawn, links.choice(st.select_slider, "Forget-train accuracy (%)", "level", levels, usual, "{:g}".format)
    )
    st.caption(f"Every finished run from the same base or bases with the settings of run {lead.id}, but for the rate.")
    if not library.runnable(lead):
        repeat_panel.offer_here("Match them here", runs, match_forget=usual)
    elif settings := repeat_panel.possible_here(runs):
        equal_panel.offer_more(settings)
    _luck(runs)
