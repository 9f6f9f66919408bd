"""Launch a comparison and watch it."""

import streamlit as st

from explorer.jobs import estimate, speeds, supervision
from explorer.spec.request import Request
from explorer.store import library, queue
from explorer.ui import form, links, live, result, work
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

with right:
    if job:
        work.watch([job.id], live.charts, live.REFRESH_SECONDS)
    elif "job" in st.query_params:
        st.error(
            "This link's run is not on this machine: the link may be garbled, or from elsewhere. Launch to run it."
        )
    elif settings:
        st.markdown("Press **Launch** to make a model forget one class in three orders, and watch them part.")
        live.preview(settings)

    runs = library.found([spec.id for spec in job.request.settings.runs()]) if job and not job.active else []
    if job and runs:
        st.subheader("Result", anchor=False)
        result.table(runs)
        links.to_compare("Open in Compare", runs)
        result.repeat(job.request.settings, runs)
        if any(run.weights_only for run in runs):
            st.subheader("What did the forgetting?", anchor=False)
            result.what_forgot(runs)
        if any(run.final for run in runs):
            st.subheader("Did it really forget?", anchor=False)
            result.audit(runs)
    if settings:
        with st.expander("Find a rate", key="find-rate"):
            result.find_rate(settings)
