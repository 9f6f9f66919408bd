"""A step of the tour: its question and control, the answer, and a link to try it."""

import streamlit as st

from explorer.answers.tour import TourStep
from explorer.spec.settings import Comparison
from explorer.ui import answer_layout, links

TRY = "Try it yourself"


def show(number: int, step: TourStep) -> None:
    st.markdown(step.introduction)
    chosen = None
    if step.choices:
        values, label = list(step.choices), step.choices.__getitem__
        chosen = links.choice(st.segmented_control, step.control, "choice", values, step.usual, label)
    answer, try_it = step.show(chosen)
    with answer_layout.show(f"step-{number}", answer, str(chosen)):
        if isinstance(try_it, Comparison):
            links.to_run(TRY, try_it)
        elif try_it:
            st.page_link(links.COMPARE, label=TRY, query_params=dict(try_it), icon=":material/compare_arrows:")
