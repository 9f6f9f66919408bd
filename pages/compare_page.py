"""Any runs, local or shipped, side by side."""

import streamlit as st

from explorer.analysis import series
from explorer.ui import elements, links, picker
from explorer.ui.panels import storage_panel, table_panel
from explorer.ui.views import compare
from explorer.wording import batchnorm_ablation, differences
from explorer.wording.escaping import markdown

with st.expander("Choose runs", key="picker", on_change="rerun") as choosing:
    if choosing.open:
        picker.table()
        storage_panel.show()
    else:
        picker.forget()
runs = picker.chosen()

st.markdown(markdown(differences.shared(runs)))
for warning in differences.warnings(runs):
    st.warning(markdown(warning))
view = links.views(compare.VIEWS, runs)

st.subheader("Where they end", anchor=False)
table_panel.show(runs)
if view != "cause" and (sentence := batchnorm_ablation.ablation_sentence(runs)):
    st.info(markdown(sentence))
if series.varying(runs):
    st.subheader("What differs", anchor=False)
    elements.table(differences.table(series.group(runs)), "What differs between the runs")
