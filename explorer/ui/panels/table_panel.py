"""The table of where runs ended, under any warnings."""

from collections.abc import Sequence

import streamlit as st

from explorer.records import Run
from explorer.ui import elements
from explorer.wording import ends
from explorer.wording.escaping import markdown


def show(runs: Sequence[Run]) -> None:
    for sentence in ends.outcomes(runs):
        st.warning(markdown(sentence))
    for sentence in ends.aims(runs):
        st.info(markdown(sentence))
    elements.table(ends.table(runs), ends.TITLE, ends.method(runs))
    elements.caption(["Accuracy in percent.", *ends.method(runs)])
