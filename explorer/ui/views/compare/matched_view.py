"""Does the order matter at equal forgetting, and is it beyond luck?"""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import matched_forgetting, one_rate, series
from explorer.charts import outcomes
from explorer.records import Run
from explorer.spec.orders import RANDOM
from explorer.spec.request import Request
from explorer.store import library
from explorer.ui import chart_grid, job_controls, links
from explorer.ui.panels import matched_panel, order_panel, repeat_panel
from explorer.wording import significance
from explorer.wording.escaping import markdown

SHUFFLES = 12


def _luck(runs: Sequence[Run]) -> None:
    rows = matched_panel.siblings(runs, [])
    if rows.empty or series.representative(runs).target is not None:  # matched runs share no rate
        return
    st.subheader("At one rate, is it beyond luck?", anchor=False)
    chart_grid.show("seeds", [outcomes.seed_cloud(rows)], runs[0].id)
    shuffles = (rows["order"] == RANDOM).sum()
    if shuffles > 1:
        st.markdown(markdown(" ".join(map(significance.at_one_rate, one_rate.against_random(rows)))))
    if shuffles < SHUFFLES and library.is_runnable(series.representative(runs)):
        many = repeat_panel.settings_here([series.representative(runs)]).replace(order=[RANDOM], seeds=range(SHUFFLES))
        job_controls.offer(f"Run {SHUFFLES} shuffles", [Request(settings=many)])


def show(runs: Sequence[Run]) -> None:
    order_panel.show(runs)
    typical, drawn = series.representative(runs), matched_panel.curves(runs)
    usual = matched_forgetting.default_level(drawn) if typical.target is None else typical.target
    usual = int(usual) if usual % 1 == 0 else usual  # as a link has it
    levels = sorted({*matched_forgetting.LEVELS, usual})
    matched_panel.show(
        drawn, links.choice(st.select_slider, "Forget-train accuracy (%)", "level", levels, usual, "{:g}".format)
    )
    st.caption(
        f"Every finished run from the same base or bases with the settings of run {typical.id}, but for the rate."
    )
    if not library.is_runnable(typical):
        repeat_panel.offer_here("Match them here", runs, match_forget=usual)
    elif settings := repeat_panel.possible_here(runs):
        matched_panel.offer_more(settings)
    _luck(runs)
