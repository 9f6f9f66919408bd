"""Watching background work. The browser follows a feed, and the page runs again only when the work's state changes."""

from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from explorer.identity import digest
from explorer.jobs import classroom, client
from explorer.store import queue
from explorer.ui import chart_grid, elements, visitor
from explorer.web import feeds
from explorer.web.feeds import Content
from explorer.wording.escaping import markdown

PAGE_RERUNS = 20  # at most, however many jobs are watched
HEARTBEAT_SECONDS = 5  # at which a page says that it still watches, and looks after the worker
Jobs = list[queue.Job]

_feed = chart_grid.component("feed")


class Details(NamedTuple):
    """What a feed has beside the progress. Pages that give the same `name` for the same jobs share a feed."""

    name: str = ""
    parts: Callable[[Jobs], Content] = lambda _: {}  # a headline, and the content of components
    ending: Callable[[Jobs], Content] = lambda _: {}  # the headline of the result, which must be quick to make
    milestone: Callable[[Jobs], bool] = lambda _: False  # at which the page runs again before the jobs end

    def channel(self, jobs: Jobs) -> str:
        """Return the name under which a page's components get their parts of the feed."""
        return digest(self.name, [(job.id, job.created) for job in jobs])


PROGRESS_ONLY = Details()


def _cancel_button(jobs: Jobs) -> None:
    ids, asker = [job.id for job in jobs], visitor.identity()
    is_admitted = classroom.is_admitted(asker)
    may_cancel = client.may_cancel_anything(asker) or (is_admitted and not queue.asked_by(asker).isdisjoint(ids))
    st.button("Cancel", key=f"cancel-{ids[0]}", disabled=not may_cancel, on_click=client.cancel, args=(ids, asker))
    if not may_cancel and is_admitted:
        st.caption("Others have asked for this too, so it goes on until the teacher cancels it, or all of them have.")


def _follow(at_first: Jobs, seconds: float, details: Details) -> None:
    ids, channel = [job.id for job in at_first], details.channel(at_first)

    def state_of(jobs: Jobs) -> str:
        ended = PAGE_RERUNS * sum(not job.active for job in jobs) // len(ids)
        return digest(ended, len(jobs), details.milestone(jobs), client.notices(jobs[:1]))

    def status(jobs: Jobs) -> Content:
        is_last = not any(job.active for job in jobs)
        text, fraction = ("Finished", 1.0) if is_last else client.summary(jobs)
        return {"status": text, "fraction": round(min(1.0, fraction), 2), "state": state_of(jobs), "is_last": is_last}

    def status_now() -> Content:
        return status(jobs := queue.several(ids)) | details.ending(jobs)

    first_state = state_of(at_first)

    @st.fragment(run_every=HEARTBEAT_SECONDS)
    def heartbeat() -> None:
        with elements.plain_errors():
            if state_of(jobs := client.states(ids)) != first_state:
                st.rerun()
            name = feeds.ask_for(channel, status_now, lambda: details.parts(queue.several(ids)), seconds)
            url = f"{chart_grid.url_of('feeds', feeds.folder())}/{name}"
            with st.container(horizontal=True, vertical_alignment="top"):
                data = status(jobs) | {"url": url, "channel": channel, "seconds": seconds}
                _feed(key=f"feed-{ids[0]}-{len(ids)}", data=data, on_state_change=lambda: None)
                with st.container(width="content"):
                    _cancel_button(jobs)

    heartbeat()


def watch(jobs: Jobs, seconds: float = 0.5, details: Details = PROGRESS_ONLY) -> None:
    """Show the progress of jobs while any is unfinished, and then what went amiss. The page runs again as they end."""
    with st.container():
        if any(job.active for job in jobs):
            _follow(jobs, max(seconds, classroom.FEED_SECONDS) if classroom.is_active() else seconds, details)
            for notice in client.notices(jobs[:1]):
                st.warning(markdown(notice))
        elif any(job.status == "cancelled" for job in jobs):
            st.info("Cancelled. What was measured so far is kept.")
        for error in list(dict.fromkeys(job.error for job in jobs if job.status == "failed"))[:3]:
            st.error(markdown(f"Failed. {error}"))
