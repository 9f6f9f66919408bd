"""What it takes to do a comparison again."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import scores as score_analysis
from explorer.data import sources
from explorer.errors import UserError
from explorer.loading import repeating
from explorer.parsing.command_line import command_line
from explorer.records.keyed import Scores
from explorer.records.runs import Run
from explorer.spec.comparison import Comparison
from explorer.store import library
from explorer.ui import elements, links
from explorer.wording import escaping


def possible_here(runs: Sequence[Run]) -> Comparison | None:
    """Return the comparison that runs belong to or, with a note on the page, None if it cannot be run here."""
    try:
        return repeating.settings_here(runs)
    except UserError:
        st.caption("These runs cannot be repeated on this machine: it lacks their data, model or list of samples.")
        return None


def offer_here(label: str, runs: Sequence[Run], **changes: object) -> None:
    if settings := possible_here(runs):
        links.to_run(label, settings.replace(**changes))


def show(settings: Comparison, runs: Sequence[Run]) -> None:
    """Show the command line that repeats a comparison, and its scores."""
    elements.command(command_line(settings, runs[0].forget_text))
    if scores := library.scores(settings, runs[0].provenance.base):
        download_scores("Download the scores", runs[0], scores, "scores", "A template for your own ordering.")


def download_scores(label: str, run: Run, scores: Scores, name: str, use: str) -> None:
    """Offer a file that `--scores` reads back."""

    def file() -> bytes:
        return escaping.csv(score_analysis.template(scores, sources.file_names(run)))

    st.download_button(label, file, f"{name}.csv", help=use, on_click="ignore")
