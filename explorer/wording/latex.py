"""Tables that fit the page of a plain `article`, and need only the booktabs package."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from explorer.wording.escaping import latex

# In points: the article's line, the gap between columns, and a size of the font that covers \footnotesize.
LINE, GAP, POINTS = 345, 8, 8.8
LONGEST_WORD = 14  # characters; a longer one may break anywhere
MAX_LINES = 40  # of one float
_SIZES = rf"\medskip\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}" + "\n"
COMPACT_WIDTH, NARROW_WIDTH, COMPACT_GAP = 33, 27, 3  # of \scriptsize figures, with a deviation and without
_COMPACT_SIZES = rf"\medskip\centering\scriptsize\setlength{{\tabcolsep}}{{{COMPACT_GAP / 2}pt}}" + "\n"
_PREAMBLE = "% Needs \\usepackage{booktabs}\n"


@cache
def _width(text: str) -> float:
    """Measure text in Computer Modern, of which matplotlib has a copy. A character that it lacks is as wide as an M."""
    from matplotlib import font_manager, get_data_path

    font = font_manager.get_font(Path(get_data_path(), "fonts/ttf/cmr10.ttf"))
    font.set_size(POINTS, 72)
    return 2 + sum(font.load_char(ord(each if " " <= each <= "z" else "M")).linearHoriAdvance / 2**16 for each in text)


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


def _aligned(column: pd.Series, is_first: bool, is_last: bool, escape: Callable[[str], str]) -> pd.Series:
    """Escape a column and its name. Figures are set to the right, and text to the left."""
    numeric = not is_first and column.str.match(r"[-+−–\d]").all()
    ragged = r"\raggedleft" if numeric else r"\raggedright"

    if is_last:  # a ragged cell would take the \\ that ends its row for a line break of its own
        ragged += r"\let\\\tabularnewline"

    def cell(text: str) -> str:
        return f"{ragged} {escape(text)}"

    return column.map(cell).rename(cell(column.name))


def _float(
    escaped: pd.DataFrame, widths: Iterable[float], title: str, notes: Sequence[str], part: int, sizes: str
) -> str:
    """Return one part of a table, counted from 1. The first has the notes."""
    label = "tab:" + re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
    caption = " ".join([f"{title}.", *notes]) if part == 1 else f"{title}, continued."
    text: str = escaped.style.hide(axis="index").to_latex(
        column_format="@{}" + "".join(f"p{{{int(width)}pt}}" for width in widths) + "@{}",
        position="htbp",
        hrules=True,
        caption=rf"\sloppy {_breakable(caption)}",
        label=label if part == 1 else f"{label}-{part}",
    )
    return text.replace(r"\begin{tabular}", sizes + r"\begin{tabular}", 1)


def _escaped(cells: pd.DataFrame, escape: Callable[[str], str] = _breakable) -> pd.DataFrame:
    first, last = cells.columns[[0, -1]]
    columns = [
        _aligned(cells[name], name == first, name == last, _breakable if name == first else escape) for name in cells
    ]
    return pd.concat(columns, axis=1)


def table(rows: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> str:
    """Return one float or, if the table is too wide or too long, several."""
    cells = rows.map(str)
    parts = [(page, widths) for widths in _column_widths(cells) for page in _pages(cells[widths.index], widths)]
    floats = [
        _float(_escaped(page), widths, title, notes, part, _SIZES) for part, (page, widths) in enumerate(parts, 1)
    ]
    return _PREAMBLE + "".join(floats)


def _compact_figure(text: str) -> str:
    """Set "mean ± deviation (gap)" with the deviation as a subscript. The gap wraps onto the next line."""
    return re.sub(r" \$\\pm\$ (\S+)", r"$_{\\pm\1}$", latex(text)).replace(" (", r"\linebreak(")


def compact_table(rows: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> str:
    """Return a table of a name and up to eight figures in each row, with all its columns side by side."""
    figure_widths = [
        COMPACT_WIDTH if rows[name].str.contains("±|\\(").any() else NARROW_WIDTH for name in rows.columns[1:]
    ]
    widths = pd.Series([LINE - sum(figure_widths) - COMPACT_GAP * len(figure_widths), *figure_widths], rows.columns)
    floats = [
        _float(_escaped(page, _compact_figure), widths, title, notes, part, _COMPACT_SIZES)
        for part, page in enumerate(_pages(rows, widths), 1)
    ]
    return _PREAMBLE + "".join(floats)
