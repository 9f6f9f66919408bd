"""Launch a comparison and watch it."""

import streamlit as st

from explorer.jobs import estimate, speeds, supervision
from explorer.spec.request import Request
from explorer.store import local, queue
from explorer.ui import form, links, live, work
from explorer.ui.panels import audit_panel, cause_panel, equal_panel, rate_panel, repeat_panel, table_panel
from explorer.wording.escaping import markdown

job = queue.get(st.query_params["job"]) if "job" in st.query_params else None
job = job if job and job.request.kind == "comparison" else None
supervision.start()  # so that it is warm by the time of Launch
left, right = st.columns([1, 3.3], gap="medium")

with left:
    settings, action = form.settings("run", job.request.settings if job else None)
    with action:
        if st.button("Launch", type="primary", width="stretch", disabled=settings is None) and settings:
            work.launch(settings)
        if settings:
            if warning := estimate.warning(Request(settings=settings)):
                st.warning(warning)
            device = speeds.devices() or "chosen automatically: CUDA, else MPS, else CPU"
            st.caption(markdown(f"{estimate.forecast(Request(settings=settings))} Device: {device}."))
    work.recent()
    work.under_way()

with right:
    answer = st.container()
    if job:
        work.watch([job.id], live.charts, live.REFRESH_SECONDS)
    elif "job" in st.query_params:
        st.error(
            "This link's run is not on this machine: the link may be garbled, or from elsewhere. Launch to run it."
        )
    elif settings:
        st.markdown("Press **Launch** to make a model forget one class in three orders, and watch them part.")
        live.preview(settings)

    runs = local.results([job.request.settings]) if job and not job.active else []
    if job and runs:
        if (target := job.request.settings.match_forget) is not None:
            with answer:
                equal_panel.show(equal_panel.curves(runs), target)
                equal_panel.offer_more(job.request.settings)
        st.subheader("Result", anchor=False)
        table_panel.show(runs)
        links.to_compare("Open in Compare", runs)
        if target is None and len(job.request.settings.order) > 1:
            links.to_compare("Is an order better, or only faster? Compare at equal forgetting", runs, view="equal")
        repeat_panel.show(job.request.settings, runs)
        if any(run.weights_only for run in runs):
            st.subheader("What did the forgetting?", anchor=False)
            cause_panel.show(runs)
        if any(run.final for run in runs):
            st.subheader("Did it really forget?", anchor=False)
            audit_panel.show(runs)
    if settings:
        with st.expander("Find a rate", key="find-rate"):
            rate_panel.show(settings)
