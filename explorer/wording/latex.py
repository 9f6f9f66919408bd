"""Tables that fit the page of a plain `article`, and need only the booktabs package."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from explorer.wording.escaping import latex

# In points: the article's line, the gap between columns, and a generous character of its \footnotesize.
LINE, GAP, CHARACTER = 345, 8, 4.6
LONGEST_WORD = 14  # characters; a longer one may break anywhere
MAX_LINES = 40  # of one float
_SIZES = rf"\medskip\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}" + "\n"


def _width(text: str) -> float:
    return 2 + CHARACTER * sum(
        1.7 if each in "MWmw→±%@" else 1.35 if each.isupper() else 0.65 if each in " .,il()" else 1 for each in text
    )


def _words(text: str) -> list[str]:
    """Split text into words. A mean stays with its ±."""
    return re.findall(r"\S+(?: ± \S+)?", text) or [""]


def _pieces(word: str) -> list[str]:
    return [word] if len(word) <= LONGEST_WORD else re.findall(".{1,4}", word)


def _breakable(text: str) -> str:
    return " ".join(r"\allowbreak{}".join(map(latex, _pieces(word))) for word in _words(text))


def _blocks(least: pd.Series) -> Iterator[list[str]]:
    """Yield groups of as many columns as fit at their narrowest. Each group starts with the first column."""
    first, *others = least.index
    block = [first]
    for name in others:
        if len(block) > 1 and least[[*block, name]].sum() + GAP * len(block) > LINE:
            yield block
            block = [first]
        block.append(name)
    yield block


def _column_widths(cells: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the columns of each part of a table that fits the line, with their widths."""
    narrowest = pd.Series(
        {
            name: max(
                _width(piece) for text in (name, *cells[name]) for word in _words(text) for piece in _pieces(word)
            )
            for name in cells
        }
    )
    unwrapped = cells.map(_width).max().clip(narrowest, LINE)
    narrowest = narrowest.clip(unwrapped.clip(upper=130) / 2)  # or prose would be a word a line
    for block in _blocks(narrowest):
        wanted = unwrapped[block] - narrowest[block]
        spare = max(0, LINE - GAP * (len(block) - 1) - narrowest[block].sum())
        yield narrowest[block] + wanted * min(1, spare / (wanted.sum() or 1))


def _pages(cells: pd.DataFrame, widths: pd.Series) -> list[pd.DataFrame]:
    """Split the rows into parts that fit a page."""
    needed = cells.map(_width)
    lines = (needed * 1.2 // widths + 1).where(needed > widths, 1).max(axis=1)
    return [rows for _, rows in cells.groupby(lines.cumsum() // MAX_LINES)]


def _aligned(column: pd.Series, is_first: bool, is_last: bool) -> pd.Series:
    """Escape a column and its name. Figures are set to the right, and text to the left."""
    numeric = not is_first and column.str.match(r"[-+−–\d]").all()
    ragged = r"\raggedleft" if numeric else r"\raggedright"

    if is_last:  # a ragged cell would take the \\ that ends its row for a line break of its own
        ragged += r"\let\\\tabularnewline"

    def cell(text: str) -> str:
        return f"{ragged} {_breakable(text)}"

    return column.map(cell).rename(cell(column.name))


def table(rows: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> str:
    """Return one float or, if the table is too wide or too long, several."""
    cells, label = rows.map(str), re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
    floats: list[str] = []
    for widths in _column_widths(cells):
        for page in _pages(cells[widths.index], widths):
            first, last = page.columns[[0, -1]]
            escaped = pd.concat([_aligned(page[name], name == first, name == last) for name in page], axis=1)
            caption = f"{title}, continued." if floats else " ".join([f"{title}.", *notes])
            text = escaped.style.hide(axis="index").to_latex(
                column_format="@{}" + "".join(f"p{{{int(width)}pt}}" for width in widths) + "@{}",
                position="htbp",
                hrules=True,
                caption=rf"\sloppy {_breakable(caption)}",
                label=f"tab:{label}-{len(floats) + 1}" if floats else f"tab:{label}",
            )
            floats.append(text.replace(r"\begin{tabular}", _SIZES + r"\begin{tabular}", 1))
    return "% Needs \\usepackage{booktabs}\n" + "".join(floats)
