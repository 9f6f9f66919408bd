"""Tables and rows of samples as HTML, in which users' text stays text."""

import base64
import io
from collections.abc import Iterable
from html import escape

import pandas as pd
from PIL import Image

from explorer.answers.record import Strip, Table
from explorer.data import sources
from explorer.data.questions import Questions
from explorer.wording.sample_history import NO_IMAGES, NO_TEXT


def table(shown: Table) -> str:
    rows = shown.rows
    cells = rows.drop(columns="Definition", errors="ignore").map(lambda cell: escape(str(cell)))
    if "Definition" in rows:
        pairs = zip(rows.Definition, cells.iloc[:, 0], strict=True)
        cells.iloc[:, 0] = [f'<abbr title="{escape(title)}">{cell}</abbr>' for title, cell in pairs]
    for row, addresses in enumerate(shown.links):
        cells.iloc[row] = [
            f'<a href="{escape(address)}">{cell}</a>' if address else cell
            for address, cell in zip(addresses, cells.iloc[row], strict=True)
        ]
    for row, column in shown.best or ():
        cells.iloc[row, column] = f"<b>{cells.iloc[row, column]}</b>"
    head = "".join(f"<th>{escape(name)}</th>" for name in cells)
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in cells.to_numpy())
    return f'<div class="figures{" prose" if shown.prose else ""}"><table><tr>{head}</tr>{body}</table></div>'


def _strip(shown: Strip) -> str:
    if (data := sources.data_of_run(shown.run)) is None:
        return f"<small>{escape(NO_IMAGES if shown.run.spec.task.has_classes else NO_TEXT)}</small>"
    if isinstance(data, Questions):
        rows = [(label, *data.train[sample][:2]) for sample, label in shown.labelled]
        return f"<small>{escape(shown.heading)}</small>" + table(
            Table(pd.DataFrame(rows, columns=["", "Question", "Answer"]), "", prose=True)
        )
    cells = []
    for sample, label in shown.labelled:
        Image.fromarray(data.train_images[sample]).save(png := io.BytesIO(), "png")
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        cells.append(f'<div><img src="{source}" alt="Training sample {sample}">{escape(label)}</div>')
    return f'<small>{escape(shown.heading)}</small><div class="ladder">{"".join(cells)}</div>'


def strips(shown: Iterable[Strip]) -> str:
    """Without the data, that is said once for all of them."""
    return "".join(dict.fromkeys(map(_strip, shown)))
