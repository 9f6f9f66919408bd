"""Launch a comparison and watch it."""

import streamlit as st

from explorer.jobs import estimate, speeds, supervision
from explorer.spec.request import for_each_base, of_jobs
from explorer.store import local, queue
from explorer.ui import form, links, live, work
from explorer.ui.panels import (
    audit_panel,
    cause_panel,
    classes_panel,
    equal_panel,
    rate_panel,
    repeat_panel,
    table_panel,
)
from explorer.wording.escaping import markdown

jobs = [job for job in queue.several(st.query_params.get("job", "").split(",")) if job.request.kind == "comparison"]
launched = of_jobs([job.request for job in jobs]) if jobs else None
supervision.start()  # so that it is warm by the time of Launch
left, right = st.columns([1, 3.3], gap="medium")

with left:
    settings, action = form.settings("run", launched)
    with action:
        if st.button("Launch", type="primary", width="stretch", disabled=settings is None) and settings:
            work.launch(settings)
        if settings:
            if warning := estimate.warning(*for_each_base(settings)):
                st.warning(warning)
            device = speeds.devices() or "chosen automatically: CUDA, else MPS, else CPU"
            st.caption(markdown(f"{estimate.forecast(*for_each_base(settings))} Device: {device}."))
    work.recent()
    work.under_way()

with right:
    answer = st.container()
    if jobs:
        work.watch([job.id for job in jobs], live.charts, live.REFRESH_SECONDS)
    elif "job" in st.query_params:
        st.error(
            "This link's run is not on this machine: the link may be garbled, or from elsewhere. Launch to run it."
        )
    elif settings:
        st.markdown("Press **Launch** to make a model forget in three orders, and watch them part.")
        live.preview(settings)

    runs = local.results(launched.each_base()) if launched and not any(job.active for job in jobs) else []
    if launched and runs:
        if (target := launched.match_forget) is not None:
            with answer:
                equal_panel.show(equal_panel.curves(runs), target)
                equal_panel.offer_more(launched)
        st.subheader("Result", anchor=False)
        classes_panel.show(runs)
        table_panel.show(runs)
        links.to_compare("Open in Compare", runs)
        if target is None and len(launched.order) > 1:
            links.to_compare("Is an order better, or only faster? Compare at equal forgetting", runs, view="equal")
        repeat_panel.show(launched, runs)
        if any(run.weights_only for run in runs):
            st.subheader("What did the forgetting?", anchor=False)
            cause_panel.show(runs)
        if any(run.final for run in runs):
            st.subheader("Did it really forget?", anchor=False)
            audit_panel.show(runs)
    if settings:
        with st.expander("Find a rate", key="find-rate"):
            rate_panel.show(settings)
