"""Tables that fit the page of a plain `article`, and need only the booktabs package."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from explorer.wording.escaping import latex

# In points: the article's line, the gap between columns, and a generous character of its \footnotesize.
LINE, GAP, CHARACTER = 345, 8, 4.6
LONGEST_WORD = 14  # characters; a longer one may break anywhere
MAX_LINES = 40  # of one float


def _width(text: str) -> float:
    return 2 + CHARACTER * sum(
        1.7 if each in "MWmw→±%@" else 1.35 if each.isupper() else 0.65 if each in " .,il()" else 1 for each in text
    )


def _words(text: str) -> list[str]:
    """A mean stays with its ±."""
    return re.findall(r"\S+(?: ± \S+)?", text) or [""]


def _pieces(word: str) -> list[str]:
    return [word] if len(word) <= LONGEST_WORD else re.findall(".{1,4}", word)


def _breakable(text: str) -> str:
    return " ".join(r"\allowbreak{}".join(map(latex, _pieces(word))) for word in _words(text))


def _cell(text: str, right: bool) -> str:
    return (r"\raggedleft " if right else r"\raggedright ") + _breakable(text)


def _blocks(least: pd.Series) -> Iterator[list[str]]:
    """As many columns as fit at their narrowest, each time after the first."""
    first, *others = least.index
    block = [first]
    for name in others:
        if len(block) > 1 and least[[*block, name]].sum() + GAP * len(block) > LINE:
            yield block
            block = [first]
        block.append(name)
    yield block


def _tabulars(cells: pd.DataFrame) -> Iterator[str]:
    texts = {name: [name, *cells[name]] for name in cells}
    least = pd.Series(
        {
            name: max(_width(piece) for text in own for word in _words(text) for piece in _pieces(word))
            for name, own in texts.items()
        }
    )
    whole = cells.map(_width).max().clip(least, LINE)
    least = least.clip(whole.clip(upper=130) / 2)  # or prose would be a word a line
    numeric = {name: all(re.match(r"[-+−–\d]", text) for text in cells[name]) for name in cells}
    for block in _blocks(least):
        wanted = whole[block] - least[block]
        spare = max(0, LINE - GAP * (len(block) - 1) - least[block].sum())
        widths = least[block] + wanted * min(1, spare / (wanted.sum() or 1))
        columns = "".join(f"p{{{int(width)}pt}}" for width in widths)
        lines = (cells[block].map(_width) * 1.2 // widths + 1).where(cells[block].map(_width) > widths, 1).max(axis=1)
        for _, rows in cells[block].groupby(lines.cumsum() // MAX_LINES):
            head, *body = (
                " & ".join(
                    _cell(text, numeric[name] and name != block[0]) for name, text in zip(block, row, strict=True)
                )
                + r" \tabularnewline"
                for row in (block, *rows.to_numpy())
            )
            yield "\n".join(
                [
                    rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
                    r"\toprule",
                    head,
                    r"\midrule",
                    *body,
                    r"\bottomrule",
                    r"\end{tabular}",
                ]
            )


def table(rows: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> str:
    """One float or, if the table is too wide or too long, several."""
    label, floats = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-"), [r"% Needs \usepackage{booktabs}"]
    for index, tabular in enumerate(_tabulars(rows.map(str))):
        caption = f"{title}, continued." if index else " ".join([f"{title}.", *notes])
        floats += [
            r"\begin{table}[htbp]",
            rf"\caption{{\sloppy {_breakable(caption)}}}",
            rf"\label{{tab:{label}{f'-{index + 1}' if index else ''}}}",
            rf"\medskip\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}",
            tabular,
            r"\end{table}",
        ]
    return "\n".join([*floats, ""])
