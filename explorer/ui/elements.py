"""Messages, tables and pictures in which users' text stays text."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

import pandas as pd
import streamlit as st
from PIL import Image

from explorer.analysis import scores as analysis
from explorer.data import datasets, sources
from explorer.errors import reported
from explorer.records import Run, Scores
from explorer.tasks import finish
from explorer.wording.escaping import markdown


def plain_errors() -> AbstractContextManager[None]:
    return reported(lambda message: st.error(markdown(message)))


def caption(sentences: Iterable[str]) -> None:
    st.caption(markdown(" ".join(sentences)))


def table(rows: pd.DataFrame, prose: bool = False, links: Sequence[Sequence[str | None]] = ()) -> None:
    """A column named Definition appears only on hovering over its row's first cell. `links` has one for each cell."""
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


def same_data(run: Run) -> datasets.Images | None:
    """The run's images, if that very copy of the data is on this machine."""
    if run.spec.dataset == "digits":
        finish(sources.fetch("digits", datasets.PUBLISHED))
    for revision in (run.provenance.fingerprint, datasets.PUBLISHED):
        here = datasets.present(run.spec.dataset, revision)
        if here and datasets.describe(run.spec.dataset, revision).fingerprint == run.provenance.fingerprint:
            return datasets.load(run.spec.dataset, revision)
    return None


def ladder(run: Run, scores: Scores, rungs: int = 12) -> None:
    """Forget samples from the lowest score to the highest."""
    if (images := same_data(run)) is None:
        st.caption("The images appear here when the very copy of the data that this run used is on this machine.")
        return
    cells = []
    for sample, score in analysis.ladder(scores, rungs):
        Image.fromarray(images.train_images[sample]).save(png := io.BytesIO(), "png")
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        cells.append(f'<div><img src="{source}" alt="Training sample {sample}">{score:.2g}</div>')
    st.html(f'<div class="ladder">{"".join(cells)}</div>')
