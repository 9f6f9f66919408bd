"""A step of the tour: its question and control, the answer, and a link to try it."""

import streamlit as st

from explorer.answers.tour import TourStep
from explorer.loading import repeating
from explorer.store import library
from explorer.ui import answer_layout, links
from explorer.ui.views import contest

TRY = "Try it yourself"


def show(number: int, step: TourStep) -> None:
    st.markdown(step.introduction)
    chosen = None
    if step.choices:
        values, label = list(step.choices), step.choices.__getitem__
        chosen = links.choice(st.segmented_control, step.control, "choice", values, step.usual, label)
    shown = step.show(library, chosen)
    if step.is_contest:
        contest.show(shown.answer)
        return
    with answer_layout.show(f"step-{number}", shown.answer, str(chosen)):
        if settings := repeating.settings_to_try(shown):
            links.to_run(TRY, settings)
        elif shown.in_compare:
            link = dict(shown.in_compare)
            st.page_link(links.COMPARE, label=TRY, query_params=link, icon=":material/compare_arrows:")
