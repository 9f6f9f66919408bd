"""Messages, tables and downloads in which users' text stays text."""

import html
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial

import streamlit as st

from explorer.answers.record import Table
from explorer.errors import reported
from explorer.web import markup
from explorer.wording import escaping, latex
from explorer.wording.escaping import markdown


def plain_errors() -> AbstractContextManager[None]:
    return reported(lambda message: st.error(markdown(message)))


def caption(sentences: Iterable[str]) -> None:
    if text := " ".join(sentences):
        st.caption(markdown(text))


def command(text: str) -> None:
    """Show a command, which one click selects. `st.code` would first load its highlighter, for most of a second."""
    st.html(f'<pre class="command"><code>{html.escape(text)}</code></pre>')


def download(kind: str, make: Callable[[], str | bytes], file: str, key: str) -> None:
    st.download_button(
        kind, make, file, key=f"{kind}-{key}", on_click="ignore", type="tertiary", icon=":material/download:"
    )


def table(shown: Table) -> None:
    """Show a table with its downloads and its notes."""
    st.html(markup.table(shown))
    plain, name = shown.rows.drop(columns="Definition", errors="ignore"), re.sub(r"\W+", "-", shown.title.lower())
    as_latex = latex.table if shown.best is None else partial(latex.plain_table, bold=shown.best)
    with st.container(key=f"downloads-{name}", horizontal=True, horizontal_alignment="right"):
        download("CSV", lambda: escaping.csv(plain), f"{name}.csv", name)
        download("LaTeX", lambda: as_latex(plain, shown.title, shown.notes), f"{name}.tex", name)
    caption(shown.notes)
