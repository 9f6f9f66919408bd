"""Any runs, local or shipped, side by side."""

import streamlit as st

from explorer.analysis import results, series
from explorer.ui import comparing, elements, links, picker, result
from explorer.wording.escaping import markdown

with st.expander("Choose runs", key="picker", on_change="rerun") as choosing:
    if choosing.open:
        picker.table()
runs = picker.chosen()

for warning in series.warnings(runs):
    st.warning(markdown(warning))
view = links.views(comparing.VIEWS, runs)

st.subheader("Where they end", anchor=False)
result.table(runs)
if view != "cause" and (sentence := results.what_forgot(runs)):
    st.info(markdown(sentence))
st.subheader("What differs", anchor=False)
if not series.varying(runs):
    st.caption("Only the order and the seed.")
elements.table(series.differences(series.group(runs)))
