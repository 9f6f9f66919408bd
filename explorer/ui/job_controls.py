"""Starting background work from a page, and watching it."""

from collections.abc import Callable, Mapping, Sequence
from statistics import mode

import streamlit as st

from explorer.answers.choices import Link
from explorer.jobs import classroom, client, estimate
from explorer.parsing import options
from explorer.spec import catalog
from explorer.spec.comparison import Comparison
from explorer.spec.request import Request, for_each_original, merge_originals
from explorer.store import queue
from explorer.ui import links, shared_cache, visitor
from explorer.ui.elements import plain_errors
from explorer.wording import differences
from explorer.wording.escaping import markdown

NEXT_QUESTIONS = {"equal": "Does the order matter?", "cause": "What did the forgetting?", "audit": "Is it really gone?"}
RECENT = 8
PAGE_RERUNS = 20  # at most, however many jobs are watched


def launch(settings: Comparison) -> None:
    """Queue a comparison and go to it. The question that it was launched from stays open."""
    with plain_errors():
        jobs = client.submit(for_each_original(settings), visitor.identity())
        question = {"view": view} if (view := st.query_params.get("view")) in NEXT_QUESTIONS else {}
        st.switch_page(links.RUN, query_params=links.settings_query(settings) | {"job": ",".join(jobs)} | question)


def launchers(offered: Mapping[str, Comparison]) -> None:
    """Show a button that launches each comparison."""
    with st.container(horizontal=True, gap="xsmall"):
        asked = [settings for label, settings in offered.items() if st.button(label)]
    for settings in asked:
        launch(settings)


def status(jobs: Sequence[queue.Job], text: str, fraction: float) -> None:
    """Show phase, progress and time left of unfinished jobs, and Cancel for whoever may."""
    ids, asker = [job.id for job in jobs], visitor.identity()
    mine = client.may_cancel_anything(asker) or (
        classroom.is_admitted(asker) and not queue.asked_by(asker).isdisjoint(ids)
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(min(1.0, fraction), markdown(text))
        st.button(
            "Cancel",
            key=f"cancel-{ids[0]}",
            disabled=not mine,
            on_click=client.cancel,
            args=(ids, asker),
        )
    if not mine and classroom.is_admitted(asker):
        st.caption("Others have asked for this too, so it goes on until the teacher cancels it, or all of them have.")


def _stage(jobs: Sequence[queue.Job]) -> int:
    return PAGE_RERUNS * sum(not job.active for job in jobs) // len(jobs)


def watch(
    ids: Sequence[str],
    draw: Callable[[list[queue.Job]], None] | None = None,
    seconds: float = 1,
    news: Callable[[list[queue.Job]], bool] | None = None,
) -> None:
    """Show jobs' status and `draw` them while any is unfinished. The page reruns as they end, or if there is `news`."""
    at_first = client.states(ids)
    active = any(job.active for job in at_first)

    def look() -> tuple[list[queue.Job], tuple[str, float], list[str]]:
        jobs = client.states(ids)
        return jobs, client.summary(jobs), client.notices(jobs[:1])

    key = tuple((job.id, job.created, job.active) for job in at_first)

    @st.fragment(run_every=(max(1, seconds) if classroom.is_active() else seconds) if active else None)
    def tick() -> None:
        with plain_errors():
            age = 0.5 if classroom.is_active() else 0
            jobs, summary, notices = shared_cache.recent(key, age, look) if active else (at_first, ("", 0), [])
            if active and (_stage(jobs) != _stage(at_first) or (news and news(jobs))):
                st.rerun()
            with st.container():
                if active:
                    status(jobs, *summary)
                    for notice in notices:
                        st.warning(markdown(notice))
                elif any(job.status == "cancelled" for job in jobs):
                    st.info("Cancelled. What was measured so far is kept.")
                for error in list(dict.fromkeys(job.error for job in jobs if job.status == "failed"))[:3]:
                    st.error(markdown(f"Failed. {error}"))
            if draw:
                draw(jobs)

    tick()


def offer(label: str, requests: Sequence[Request], link: Link | None = None) -> None:
    """Show a button that starts some work, replaced by its progress while it runs. It adds `link` to the page's."""
    ids = [client.job_id(request) for request in requests]
    button = st.empty()
    if not any(job.active for job in queue.several(ids)):
        seconds = estimate.total_seconds(requests)
        if button.button(f"{label} (about {estimate.format_duration(seconds)})", key=f"offer-{ids[0]}-{len(ids)}"):
            with plain_errors():
                client.submit(requests, visitor.identity())
                links.update_query(link or {})
                st.rerun()
    watch(ids)


def _described(settings: Comparison) -> str:
    shown = [catalog.label(field, getattr(settings, field)) for field in ("dataset", "model", "batchnorm")]
    shown.insert(2, catalog.label("method", settings.method_name))
    if not settings.method_class.uses_lr:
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
