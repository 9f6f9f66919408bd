"""Starting background work from a page, and finding it again."""

from collections.abc import Mapping, Sequence
from statistics import mode

import streamlit as st

from explorer.answers.choices import Link
from explorer.jobs import client, estimate
from explorer.loading import attempts
from explorer.parsing import options
from explorer.spec import catalog
from explorer.spec.comparison import Comparison
from explorer.spec.request import Request, for_each_original, merge_originals
from explorer.store import queue
from explorer.ui import links, visitor, watching
from explorer.ui.elements import plain_errors
from explorer.wording import differences
from explorer.wording.escaping import markdown

NEXT_QUESTIONS = {"equal": "Does the order matter?", "cause": "What did the forgetting?", "audit": "Is it really gone?"}
RECENT = 8


def submit(settings: Comparison) -> Link:
    """Queue a comparison, and return the link to it. It keeps the open question, and what was tried before."""
    jobs = ",".join(client.submit(for_each_original(settings), visitor.identity()))
    question = {"view": view} if (view := st.query_params.get("view")) in NEXT_QUESTIONS else {}
    return links.settings_query(settings) | attempts.after_launch(links.current(), jobs) | question


def launch(settings: Comparison) -> None:
    """Queue a comparison and go to it."""
    with plain_errors():
        st.switch_page(links.RUN, query_params=dict(submit(settings)))


def launchers(offered: Mapping[str, Comparison]) -> None:
    """Show a button that launches each comparison."""
    with st.container(horizontal=True, gap="xsmall"):
        asked = [settings for label, settings in offered.items() if st.button(label)]
    for settings in asked:
        launch(settings)


def offer(label: str, requests: Sequence[Request], link: Link | None = None) -> None:
    """Show a button that starts some work, replaced by its progress while it runs. It adds `link` to the page's."""
    ids = [client.job_id(request) for request in requests]
    jobs, awaited = client.states(ids), st.session_state.setdefault("awaited_jobs", set())
    button = st.empty()
    if any(job.active for job in jobs):
        awaited.update(ids)
    elif not awaited.isdisjoint(ids):  # they may have ended after the page read what it has drawn above
        awaited.difference_update(ids)
        st.rerun()
    else:
        seconds = estimate.total_seconds(requests)
        if button.button(f"{label} (about {estimate.format_duration(seconds)})", key=f"offer-{ids[0]}-{len(ids)}"):
            with plain_errors():
                awaited.update(client.submit(requests, visitor.identity()))
                links.update_query(link or {})
                st.rerun()
    watching.watch(jobs)


def _described(settings: Comparison) -> str:
    shown = [catalog.label(field, getattr(settings, field)) for field in ("dataset", "model", "batchnorm")]
    shown.insert(2, catalog.label("method", settings.method_name))
    if not settings.has_lr:
        return ", ".join(shown)
    if settings.match_forget is not None:
        return ", ".join([*shown, f"matched at {settings.match_forget:g}%"])
    return ", ".join([*shown, catalog.label("lr", settings.lr_as_asked)])


def under_way() -> None:
    """List all unfinished work, for the owner or the teacher to cancel."""
    asker, batches = visitor.identity(), queue.active_batches()
    if not batches:
        return
    with st.expander("All unfinished work", key="under-way"):
        if not client.may_cancel_anything(asker):
            visitor.code_form("Teacher's code", "Show")
            return
        for job, ids in batches:
            what = f"Sweep, {len(ids)} left" if job.background else job.request.kind.capitalize()
            left = estimate.format_duration(client.seconds_left([job]))
            st.caption(markdown(f"{what}: {_described(job.request.settings)} ({job.status}, about {left})"))
            st.button("Cancel for everyone", key=f"stop-{job.id}", on_click=client.cancel, args=(ids, asker))


def recent() -> None:
    """Show the way back to a run whose tab was closed.

    Each names the settings in which it is unlike most listed ones.
    """
    most = st.session_state.get("recent_shown", RECENT)
    if not (launches := queue.recent_launches(most + 1)):
        return
    with st.expander("Recent runs", key="recent", on_change="rerun") as listing:
        if not listing.open:
            return
        launched = [merge_originals([job.request for job in jobs]) for jobs in launches]
        texts = list(map(links.settings_query, launched))
        usual = {name: mode(text.get(name) for text in texts) for name in options.NAMES}
        for jobs, settings, text in zip(launches[:most], launched, texts, strict=False):
            differing = [name for name in options.NAMES if text.get(name) != usual[name]]
            told = differences.describe_settings(settings, list(dict.fromkeys(["dataset", "model", *differing])))
            state = next((job.status for job in jobs if job.status != "done"), "done")
            links.to_run(markdown(f"{state.capitalize()}: {told}"), settings, job=",".join(job.id for job in jobs))
        if len(launches) > most:
            st.button("Older ones", on_click=lambda: st.session_state.update(recent_shown=most + RECENT))
