"""The difference from the last result, and the way back through what was tried."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from explorer.loading import attempts
from explorer.loading.attempts import PINNED, Attempt
from explorer.records.runs import Run
from explorer.spec.comparison import Comparison
from explorer.ui import links
from explorer.web import markup
from explorer.wording.escaping import markdown


def _go_to(jobs: str) -> None:
    if attempt := attempts.load(jobs):
        kept = attempts.history(links.current())
        st.query_params.from_dict(links.settings_query(attempt.settings) | {"job": jobs, **kept})


def _controls(shown: str) -> None:
    link = links.current()
    tried, pinned = attempts.tried(link), link.get(PINNED)
    place = tried.index(shown) if shown in tried else len(tried)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if len(tried) > 1 and shown in tried:
            before, after = tried[max(0, place - 1)], tried[min(len(tried) - 1, place + 1)]
            st.button("Earlier", icon=":material/undo:", disabled=before == shown, on_click=_go_to, args=[before])
            st.caption(f"Result {place + 1} of {len(tried)}", width="content")
            st.button("Later", icon=":material/redo:", disabled=after == shown, on_click=_go_to, args=[after])
        if pinned != shown:
            help_text = "Compare every further result with this one, instead of the one before it."
            pin = partial(links.update_query, {PINNED: shown})
            st.button("Pin this result", icon=":material/keep:", help=help_text, on_click=pin)
        if pinned:
            st.button("Unpin", icon=":material/keep_off:", on_click=links.update_query, args=[{}, [PINNED]])


def show(shown: str, launched: Comparison, runs: Sequence[Run], earlier: Attempt | None) -> None:
    if earlier is None:
        _controls(shown)
        return
    answer = attempts.what_changed(earlier, launched, runs)
    words, figures = st.container(border=True, key="what-changed").columns(2, vertical_alignment="center")
    with words:
        against = "the pinned result" if links.current().get(PINNED) == earlier.jobs else "the last result"
        st.markdown(f"**Against {against}.** {markdown(answer.claim)}")
        _controls(shown)
    figures.html(markup.table(answer.tables[0]))
