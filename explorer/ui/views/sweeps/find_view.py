"""The shipped run that is nearest to some settings."""

import streamlit as st

from explorer.analysis import lookup
from explorer.answers import outcome
from explorer.jobs import estimate
from explorer.spec import catalog
from explorer.spec.comparison import title
from explorer.spec.request import for_each_original
from explorer.store import library
from explorer.ui import answer_layout, form, job_controls, links
from explorer.ui.panels import outcome_panel
from explorer.wording.escaping import markdown


def show() -> None:
    left, right = st.columns([1, 3.3], gap="medium")
    with left:
        settings, action, _ = form.settings("find")
    if settings is None:
        return
    rows, differences = lookup.nearest(lookup.renumbered(library.shipped_table(), settings), settings)
    with action:
        if st.button("Launch", type="primary" if differences else "secondary", width="stretch"):
            job_controls.launch(settings)
        requests = for_each_original(settings)
        st.caption(markdown(estimate.warning(*requests) or estimate.forecast(*requests)))
    with right:
        if differences:
            named = (f"{title(name)} {catalog.exact_label(name, there)}" for name, there in differences.items())
            nearest = ", ".join(named)
            st.warning(markdown(f"No shipped run has these settings. Launch to run them; the nearest has {nearest}."))
        else:
            st.success("These settings are in the shipped cache.")
        if runs := library.runs_from_table(rows):
            answer_layout.show("nearest", outcome.what_happened(library, runs), runs[0].id)
            outcome_panel.table(runs)
            links.to_compare("Open in Compare", runs)
