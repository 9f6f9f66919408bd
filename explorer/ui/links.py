"""The address bar as the state of a page, so that a link brings it back. A bad value gets a message."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import streamlit as st

from explorer.records import Run
from explorer.spec import options
from explorer.spec.catalog import make_distinct
from explorer.spec.settings import Comparison
from explorer.wording.escaping import markdown

T = TypeVar("T")
RUN, COMPARE, SWEEPS, THEORY, TOUR = (
    f"pages/{name}_page.py" for name in ("run", "compare", "sweeps", "theory", "tour")
)


def settings_query(settings: Comparison) -> dict[str, str]:
    """Return a whole spec but for the copy of the data, so that the link works on any machine."""
    return {name: value for name, value in options.to_text(settings).items() if name != "revision"}


def runs_query(ids: Sequence[str]) -> dict[str, str]:
    return {"runs": ",".join(ids)}


def to_run(label: str, settings: Comparison, **more: str) -> None:
    st.page_link(RUN, label=label, query_params=settings_query(settings) | more, icon=":material/play_arrow:")


def to_compare(label: str, runs: Sequence[Run], **more: str) -> None:
    link = runs_query([run.id for run in runs]) | more
    st.page_link(COMPARE, label=label, query_params=link, icon=":material/compare_arrows:")


def update_query(values: Mapping[str, str], dropping: Sequence[str] = ()) -> None:
    kept = {name: value for name, value in st.query_params.items() if name not in dropping}
    if kept | dict(values) != st.query_params.to_dict():
        st.query_params.from_dict(kept | dict(values))


def choice(
    widget: Callable[..., Any],
    label: str,
    name: str,
    values: Sequence[T],
    default: T | None = None,
    shown: Callable[[T], str] = str,
    resets: Sequence[str] = (),
    **more: Any,
) -> T:
    """Draw a selectbox, radio, select_slider or segmented_control whose value lives in the link as `name`.

    Changing it drops the values named in `resets`.
    """
    by_text, key = {str(value): value for value in values}, f"link-{name}"
    usual = str(default) if str(default) in by_text else next(iter(by_text))
    asked = st.query_params.get(name, usual)
    if asked not in by_text:
        if key not in st.session_state:  # or else another control has just changed what is on offer
            st.warning(markdown(f"This link's {name}, '{asked[:40]}', is not on offer, so the usual one is shown."))
        del st.query_params[name]
        asked = usual
    st.session_state[key] = asked
    labels = dict(
        zip(by_text, make_distinct(map(shown, by_text.values())), strict=True)
    )  # Streamlit finds a choice by its label
    if widget == st.segmented_control:
        more |= {"required": True, "wrap": True}
    picked = widget(
        label,
        list(by_text),
        format_func=labels.__getitem__,
        key=key,
        on_change=lambda: update_query({name: st.session_state[key]}, dropping=resets),
        **more,
    )
    return by_text[picked]


def views(offered: Mapping[str, tuple[str, Callable[..., None]]], *arguments: object) -> str:
    """Draw tabs, each a label and a function, of which only the chosen one is computed. Returns its name."""
    view = choice(
        st.segmented_control,
        "View",
        "view",
        list(offered),
        shown=lambda name: offered[name][0],
        label_visibility="collapsed",
    )
    with st.container(key=f"view-{view}"):
        offered[view][1](*arguments)
    return view
