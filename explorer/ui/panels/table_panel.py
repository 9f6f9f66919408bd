"""The table of where runs ended, under any warnings."""

from collections.abc import Sequence

import streamlit as st

from explorer.records import Run
from explorer.ui import elements
from explorer.wording import results_table
from explorer.wording.escaping import markdown


def show(runs: Sequence[Run]) -> None:
    for sentence in results_table.warnings(runs):
        st.warning(markdown(sentence))
    for sentence in results_table.sample_set_notes(runs):
        st.info(markdown(sentence))
    elements.table(results_table.table(runs), results_table.TITLE, results_table.provenance_notes(runs))
    elements.caption(["Accuracy in percent.", *results_table.provenance_notes(runs)])
