"""Launch a comparison and watch it."""

from functools import partial

import streamlit as st

from explorer.answers.choices import open_sections
from explorer.jobs import supervision
from explorer.parsing.examples import EXAMPLE
from explorer.spec.request import merge_originals
from explorer.ui import form, job_controls, links, order_builder
from explorer.ui.panels import rate_panel
from explorer.ui.views import run

jobs = run.linked_jobs()
launched = merge_originals([job.request for job in jobs]) if jobs else None
links_a_target = "target" in st.query_params or "find-rate" in open_sections(links.current())
left, right = st.columns([1, 3.6], gap="medium")

with left:
    settings, action, more = form.settings("run", launched, EXAMPLE, links_a_target)
    with action:
        run.launcher(settings)
        order_builder.switch()
    if settings and more and settings.has_lr:
        with more:
            links.section("Find a learning rate", "find-rate", partial(rate_panel.show, settings), links_a_target)
    job_controls.recent()
    job_controls.under_way()

with right.container():
    if settings:
        order_builder.for_run(settings)
with right, st.container(key="result"):
    if jobs := run.linked_jobs():  # there may have been a launch meanwhile
        run.result(jobs, settings)
    elif "job" in st.query_params:
        st.error(
            "This link's run is not on this machine: the link may be garbled, or from elsewhere. Launch to run it."
        )
    elif settings:
        run.preview(settings)
supervision.start_worker()  # so that it is warm by the time of Launch
