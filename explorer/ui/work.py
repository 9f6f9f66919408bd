"""Starting background work from a page, and watching it."""

from collections.abc import Callable, Sequence

import streamlit as st

from explorer.jobs import classroom, client, estimate
from explorer.spec import catalog
from explorer.spec.request import Request
from explorer.spec.settings import Comparison
from explorer.store import queue
from explorer.ui import links, visitor
from explorer.ui.elements import plain_errors
from explorer.wording.escaping import markdown

PAGE_RERUNS = 20  # at most, however many jobs are watched


def launch(settings: Comparison) -> None:
    """Queue a comparison and go to it."""
    with plain_errors():
        (job,) = client.submit([Request(settings=settings)], visitor.identity())
        st.switch_page(links.RUN, query_params=links.of_settings(settings) | {"job": job})


def status(jobs: Sequence[queue.Job]) -> None:
    """Phase, progress and time left of unfinished jobs, and Cancel for whoever asked for them."""
    ids, asker = [job.id for job in jobs], visitor.identity()
    mine = not queue.asked_by(asker).isdisjoint(ids)
    text, fraction = client.summary(jobs)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(min(1.0, fraction), text)
        why = None if mine else "Only those who asked for this can cancel it. It stops when all of them have."
        st.button(
            "Cancel",
            key=f"cancel-{ids[0]}",
            disabled=not mine,
            help=why,
            on_click=queue.withdraw,
            args=(ids, asker),
        )


def _stage(jobs: Sequence[queue.Job]) -> int:
    return PAGE_RERUNS * sum(not job.active for job in jobs) // len(jobs)


def watch(ids: Sequence[str], draw: Callable[[list[queue.Job]], None] | None = None, seconds: float = 1) -> None:
    """Show jobs' status and `draw` them, again and again while any is unfinished. The page reruns as they end."""
    at_first = client.states(ids)
    active = any(job.active for job in at_first)

    @st.fragment(run_every=(max(1, seconds) if classroom.in_session() else seconds) if active else None)
    def tick() -> None:
        with plain_errors():
            jobs = client.states(ids)
            if active and _stage(jobs) != _stage(at_first):
                st.rerun()
            with st.container():
                if active:
                    status(jobs)
                elif any(job.status == "cancelled" for job in jobs):
                    st.info("Cancelled. What was measured so far is kept.")
                for error in list(dict.fromkeys(job.error for job in jobs if job.status == "failed"))[:3]:
                    st.error(markdown(f"Failed. {error}"))
            if draw:
                draw(jobs)

    tick()


def offer(label: str, requests: Sequence[Request], draw: Callable[[list[queue.Job]], None] | None = None) -> None:
    """A button that starts some work, replaced by its progress while it runs."""
    ids = [client.job_id(request) for request in requests]
    button = st.empty()
    if not any(job.active for job in queue.several(ids)):
        seconds = estimate.total(requests)
        if button.button(f"{label} (about {estimate.duration(seconds)})", key=f"offer-{ids[0]}-{len(ids)}"):
            with plain_errors():
                client.submit(requests, visitor.identity())
                st.rerun()
    watch(ids, draw)


def recent() -> None:
    """The way back to a run whose tab was closed."""
    if jobs := queue.recent_comparisons(8):
        with st.expander("Recent runs"):
            for job in jobs:
                settings = job.request.settings
                shown = [
                    catalog.label(field, getattr(settings, field)) for field in ("dataset", "model", "batchnorm", "lr")
                ]
                label = markdown(f"{', '.join(shown)}: {job.status}")
                links.to_run(label, settings, job=job.id)
