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
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
    "‖": r"$\|$",
    "θ": r"$\theta$",
    "η": r"$\eta$",
    "≈": r"$\approx$",
    "\n": " ",
} | {character: f"\\{character}" for character in "&%$#_{}"}


def markdown(text: str) -> str:
    # Streamlit finds :icons:, addresses and arrows after escapes are undone; a word joiner breaks them up unseen.
    broken = re.sub(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=[-<>~])(?=[->=])", "\u2060", text)
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", broken)


def plotly(text: str) -> str:
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def _printable(character: str) -> str:
    return character if re.match("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]", character) else f"(U+{ord(character):04X})"


def latex(text: str) -> str:
    """Escape text for LaTeX. A character that pdfLaTeX's default fonts lack is written as its code."""
    return "".join(_LATEX.get(character) or _printable(character) for character in text)


def csv(table: pd.DataFrame) -> bytes:
    """Write a CSV file with the byte-order mark by which Excel knows UTF-8, and an apostrophe before text that would be
    a formula.
    """

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell

    return table.astype(object).map(inert).rename(columns=inert).to_csv(index=False).encode("utf-8-sig")
