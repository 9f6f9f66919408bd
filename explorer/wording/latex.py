"""Tables that fit the page of a plain `article`, and need only the booktabs package."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from explorer.wording.escaping import latex

# In points: the article's line, the gap between columns, and a size of the font that covers \footnotesize.
LINE, GAP, POINTS = 345, 8, 8.8
LONGEST_WORD = 14  # characters; a longer one may break anywhere
MAX_LINES = 40  # of one float
_SIZES = rf"\medskip\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}" + "\n"
SMALL, SMALL_GAP = 7.95, 3  # likewise, for \scriptsize
_PREAMBLE = "% Needs \\usepackage{booktabs}\n"


@cache
def _width(text: str) -> float:
    """Measure text in Computer Modern, of which matplotlib has a copy. A character that it lacks is as wide as an M."""
    from matplotlib import font_manager, get_data_path

    font = font_manager.get_font(Path(get_data_path(), "fonts/ttf/cmr10.ttf"))
    font.set_size(POINTS, 72)
    return 2 + sum(
        font.load_char(ord(character if " " <= character <= "z" else "M")).linearHoriAdvance / 2**16
        for character in text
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
    words = {name: [word for text in (name, *cells[name]) for word in _words(text)] for name in cells}
    narrowest = pd.Series(
        {name: max(_width(piece) for word in words[name] for piece in _pieces(word)) for name in cells}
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


def _label(title: str) -> str:
    return "tab:" + re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")


def _float(escaped: pd.DataFrame, widths: Iterable[float], title: str, notes: Sequence[str], part: int) -> str:
    """Return one part of a table, counted from 1. The first has the notes."""
    label = _label(title)
    caption = " ".join([f"{title}.", *notes]) if part == 1 else f"{title}, continued."
    text: str = escaped.style.hide(axis="index").to_latex(
        column_format="@{}" + "".join(f"p{{{int(width)}pt}}" for width in widths) + "@{}",
        position="htbp",
        hrules=True,
        caption=rf"\sloppy {_breakable(caption)}",
        label=label if part == 1 else f"{label}-{part}",
    )
    return text.replace(r"\begin{tabular}", _SIZES + r"\begin{tabular}", 1)


def _escaped(cells: pd.DataFrame) -> pd.DataFrame:
    first, last = cells.columns[[0, -1]]
    columns = [_aligned(cells[name], name == first, name == last) for name in cells]
    return pd.concat(columns, axis=1)


def table(rows: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> str:
    """Return one float or, if the table is too wide or too long, several."""
    cells = rows.map(str)
    parts = [(page, widths) for widths in _column_widths(cells) for page in _pages(cells[widths.index], widths)]
    floats = [_float(_escaped(page), widths, title, notes, part) for part, (page, widths) in enumerate(parts, 1)]
    return _PREAMBLE + "".join(floats)


def _figure(text: str, is_bold: bool) -> str:
    """Set "mean ± deviation (gap)" with the deviation as a subscript."""
    escaped = re.sub(r" \$\\pm\$ (\S+)", r"$_{\\pm\1}$", latex(text))
    return rf"\textbf{{{escaped}}}" if is_bold and text else escaped


def _figure_width(text: str) -> float:
    """Measure a figure in bold, whose deviation is a little smaller."""
    deviation = re.search(r" ± (\S+)", text)
    return 1.15 * (_width(re.sub(r" ± \S+", "", text)) - 2) + (0.75 * _width("M" + deviation[1]) if deviation else 0)


def plain_table(rows: pd.DataFrame, title: str, notes: Sequence[str], bold: Collection[tuple[int, int]] = ()) -> str:
    """Return one `tabular` of a name and figures in each row, to be edited by hand.

    If that is wider than the line, the figures in brackets get a row of their own, and long names wrap.
    """
    names, figures = rows.iloc[:, 0], rows.iloc[:, 1:]

    def room_for_names(*parts: pd.DataFrame) -> float:
        widest = (max(_width(name), *(part[name].map(_figure_width).max() for part in parts)) for name in figures)
        return LINE - sum(width * SMALL / POINTS + SMALL_GAP for width in widest)

    parts, longest = [figures], names.map(_width).max() * SMALL / POINTS
    if room_for_names(figures) < longest:
        parts = [
            figures.map(lambda text: text.partition(" (")[0]),
            figures.map(lambda text: "".join(text.partition("(")[1:])),
        ]
    room = room_for_names(*parts)
    lines = [" & ".join(map(latex, rows.columns)) + r" \\", r"\midrule"]
    for row, name in enumerate(names):
        for part in parts:
            if any(texts := list(part.iloc[row])):
                whole_name = latex(name) if room >= longest else rf"\raggedright {_breakable(name)}"
                first = whole_name if part is parts[0] else ""
                cells = (_figure(text, (row, column) in bold) for column, text in enumerate(texts, 1))
                lines.append(" & ".join([first, *cells]) + r" \\")
    layout = ("l" if room >= longest else f"p{{{int(max(room, 45))}pt}}") + "r" * figures.shape[1]
    return _PREAMBLE + "\n".join(
        [
            r"\begin{table}[htbp]",
            rf"\caption{{\sloppy {_breakable(' '.join([f'{title}.', *notes]))}}}",
            rf"\label{{{_label(title)}}}",
            rf"\medskip\centering\scriptsize\setlength{{\tabcolsep}}{{{SMALL_GAP / 2}pt}}",
            rf"\begin{{tabular}}{{@{{}}{layout}@{{}}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )
