"""The address bar as the state of a page, so that a link brings it back. A bad value gets a message."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import streamlit as st

from explorer.answers.choices import OPEN, Choice, Link, open_sections
from explorer.parsing import options
from explorer.records.runs import Run
from explorer.spec.catalog import make_distinct
from explorer.spec.comparison import Comparison
from explorer.ui import chart_grid, elements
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


def current() -> Link:
    return st.query_params.to_dict()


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
    within: Mapping[str, str] | None = None,
    **more: Any,
) -> T:
    """Draw a selectbox, radio, select_slider or segmented_control whose value lives in the link as `name`.

    Changing it drops the values named in `resets`. `within` has further values of the link, and the choice for each.
    """
    by_text, key = {str(value): value for value in values}, f"link-{name}"
    usual = str(default) if str(default) in by_text else next(iter(by_text))
    asked = st.query_params.get(name, usual)
    asked = (within or {}).get(asked, asked)
    if asked not in by_text:
        if key not in st.session_state:  # or else another control has just changed what is on offer
            st.warning(markdown(f"This link's {name}, '{asked[:40]}', is not on offer, so the usual one is shown."))
        del st.query_params[name]
        asked = usual
    st.session_state[key] = asked
    # Streamlit finds a choice by its label.
    labels = dict(zip(by_text, make_distinct(map(shown, by_text.values())), strict=True))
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


def offer(widget: Callable[..., Any], asked: Choice[T], **more: Any) -> T:
    values, shown = list(asked.options), asked.options.__getitem__
    return choice(widget, asked.label, asked.name, values, asked.usual, shown, asked.resets, **more)


def several(label: str, name: str, offered: Mapping[str, str], **more: Any) -> None:
    """Draw a picker of any number of values, which the link lists under `name`."""
    key = f"link-{name}"
    st.session_state[key] = [value for value in st.query_params.get(name, "").split(",") if value in offered]

    def keep() -> None:
        update_query({name: ",".join(st.session_state[key])} if st.session_state[key] else {}, [name])

    st.multiselect(label, list(offered), format_func=offered.__getitem__, key=key, on_change=keep, **more)


def optional_choice(label: str, name: str, offered: Mapping[str, str]) -> str | None:
    """Draw a row of buttons of which one or none is pressed, as the link has it under `name`."""
    key = f"link-{name}-or-none"
    st.session_state[key] = st.query_params.get(name) if st.query_params.get(name) in offered else None
    return st.segmented_control(
        label,
        list(offered),
        format_func=offered.__getitem__,
        key=key,
        on_change=lambda: update_query({name: st.session_state[key]} if st.session_state[key] else {}, [name, OPEN]),
        label_visibility="collapsed",
        wrap=True,
    )


def view_choice(labels: Mapping[str, str], default: str | None = None, homes: Mapping[str, str] | None = None) -> str:
    """Draw a page's tabs. The link may also name a section, and `homes` says which view that lies in."""
    shown = labels.__getitem__
    hidden: dict[str, Any] = {"label_visibility": "collapsed"}
    return choice(st.segmented_control, "View", "view", list(labels), default, shown, [OPEN, "table"], homes, **hidden)


def views(offered: Mapping[str, tuple[str, Callable[[], None]]], default: str | None = None) -> None:
    """Draw tabs, each a label and a function, of which only the chosen one is computed."""
    view = view_choice({name: label for name, (label, _) in offered.items()}, default)
    with st.container(key=f"view-{view}"):
        offered[view][1]()


def section(label: str, name: str, draw: Callable[[], object], is_linked: bool = False) -> None:
    """Draw something that is a click away, and is not computed until then. The link says whether it is open.

    `is_linked` opens it for a link that has no list of sections.
    """
    key, link = f"section-{name}", current()
    opened = open_sections(link) + [name] * (is_linked and OPEN not in link)
    if name == link.get("view"):
        with st.container(gap=None):
            chart_grid.reveal(name, "section")

    def keep() -> None:
        others = [other for other in opened if other != name and f"section-{other}" in st.session_state]
        update_query({OPEN: ",".join(others + [name] * st.session_state[key])})

    st.session_state[key] = name in opened
    with st.expander(label, key=key, on_change=keep) as expander, elements.plain_errors():
        if expander.open:
            draw()
