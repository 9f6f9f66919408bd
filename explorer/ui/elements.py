"""Messages, tables and pictures in which users' text stays text."""

import base64
import html
import io
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager

import pandas as pd
import streamlit as st
from PIL import Image

from explorer.analysis import scores as analysis
from explorer.data import sources
from explorer.errors import reported
from explorer.records import Run, Scores
from explorer.wording import escaping, latex
from explorer.wording.escaping import markdown


def plain_errors() -> AbstractContextManager[None]:
    return reported(lambda message: st.error(markdown(message)))


def caption(sentences: Iterable[str]) -> None:
    st.caption(markdown(" ".join(sentences)))


def download(kind: str, make: Callable[[], str | bytes], file: str, key: str) -> None:
    st.download_button(
        kind, make, file, key=f"{kind}-{key}", on_click="ignore", type="tertiary", icon=":material/download:"
    )


def table(
    rows: pd.DataFrame,
    title: str,
    notes: Sequence[str] = (),
    prose: bool = False,
    links: Sequence[Sequence[str | None]] = (),
    as_latex: Callable[[pd.DataFrame, str, Sequence[str]], str] = latex.table,
) -> None:
    """Show a table with its downloads.

    A column named Definition appears only on hovering over its row's first cell. `links` has one for each cell.

    The title names its downloads and, with the notes, is the caption in LaTeX. No two tables of a page share one.
    """
    shown = rows.drop(columns="Definition", errors="ignore").map(lambda cell: html.escape(str(cell)))
    if "Definition" in rows:
        titles = map(html.escape, rows.Definition)
        shown.iloc[:, 0] = [
            f'<abbr title="{title}">{cell}</abbr>' for title, cell in zip(titles, shown.iloc[:, 0], strict=True)
        ]
    for row, addresses in enumerate(links):
        shown.iloc[row] = [
            f'<a href="{html.escape(address)}">{cell}</a>' if address else cell
            for address, cell in zip(addresses, shown.iloc[row], strict=True)
        ]
    head = "".join(f"<th>{html.escape(name)}</th>" for name in shown)
    body = "".join(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>" for cells in shown.to_numpy())
    st.html(f'<div class="figures{" prose" if prose else ""}"><table><tr>{head}</tr>{body}</table></div>')
    plain, name = rows.drop(columns="Definition", errors="ignore"), re.sub(r"\W+", "-", title.lower())
    with st.container(key=f"downloads-{name}", horizontal=True, horizontal_alignment="right"):
        download("CSV", lambda: escaping.csv(plain), f"{name}.csv", name)
        download("LaTeX", lambda: as_latex(plain, title, notes), f"{name}.tex", name)


def images(run: Run, labelled: Sequence[tuple[int, str]], heading: str = "") -> None:
    """Show training samples in a row, each above its label."""
    if (found := sources.images_of_run(run.spec.dataset, run.provenance.fingerprint)) is None:
        st.caption("The images appear here when the very copy of the data that this run used is on this machine.")
        return
    cells = []
    for sample, label in labelled:
        Image.fromarray(found.train_images[sample]).save(png := io.BytesIO(), "png")
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        cells.append(f'<div><img src="{source}" alt="Training sample {sample}">{html.escape(label)}</div>')
    st.html(f'<small>{html.escape(heading)}</small><div class="ladder">{"".join(cells)}</div>')


def ranked_images(run: Run, scores: Scores, rungs: int = 12) -> None:
    """Show forget samples from the lowest score to the highest."""
    images(run, [(sample, f"{score:.2g}") for sample, score in analysis.evenly_ranked(scores, rungs)])
