"""Keeping users' names as text in Markdown, plotly labels, LaTeX and spreadsheets."""

import html
import re

import pandas as pd

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "→": r"$\rightarrow$",
    "±": r"$\pm$",
    "·": r"$\cdot$",
} | {character: f"\\{character}" for character in "&%$#_{}"}


def markdown(text: str) -> str:
    # Streamlit finds :icons:, addresses and arrows after escapes are undone; a word joiner breaks them up unseen.
    broken = re.sub(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=[-<>~])(?=[->=])", "\u2060", text)
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", broken)


def plotly(text: str) -> str:
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def latex(table: pd.DataFrame, notes: list[str]) -> str:
    def escaped(text: object) -> str:
        return str(text).translate(str.maketrans(_LATEX))

    head, *body = (" & ".join(map(escaped, cells)) + r" \\" for cells in (table.columns, *table.to_numpy()))
    columns = "l" + "r" * (len(table.columns) - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join([r"\begin{table}", *lines, rf"\caption{{{escaped(' '.join(notes))}}}", r"\end{table}", ""])


def csv(table: pd.DataFrame) -> bytes:
    """With the byte-order mark by which Excel knows UTF-8, and an apostrophe before text that would be a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell

    return table.map(inert).rename(columns=inert).to_csv(index=False).encode("utf-8-sig")
