"""Any runs, local or shipped, side by side."""

from functools import partial

import streamlit as st

from explorer.analysis import series
from explorer.answers.record import Table
from explorer.ui import elements, links, picker
from explorer.ui.panels import outcome_panel, report_panel, storage_panel
from explorer.ui.views import compare
from explorer.ui.views.compare import download_view
from explorer.wording import differences
from explorer.wording.escaping import markdown

top = st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center")
picker.show()
runs = picker.chosen()

with top:
    name = links.view_choice({name: view.question for name, view in compare.VIEWS.items()}, homes=compare.HOMES)
    with st.container(horizontal=True, vertical_alignment="center", width="content"):
        storage_panel.delete(runs)
        report_panel.of_runs(runs)
if warnings := differences.warnings(runs):
    st.warning(markdown(" ".join(warnings)))
with st.container(key=f"view-{name}"):
    compare.VIEWS[name].draw(runs)
st.caption(markdown(differences.shared(runs)))
outcome_panel.warnings(runs)

sections = compare.VIEWS[name].sections | {compare.DOWNLOAD: ("Download", download_view.show)}
for key, (label, draw) in sections.items():
    if key != "statistics" or runs[0].spec.task.has_batchnorm:
        links.section(label.replace("class", runs[0].words.group), key, partial(draw, runs))
outcome_panel.table(runs)
if series.varying(runs):
    elements.table(Table(differences.table(series.group(runs)), "What differs between the runs"))
