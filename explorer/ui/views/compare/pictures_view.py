"""The forget set as pictures: each one's fate, its features, and the classes that gain and lose."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import fates as analysis
from explorer.charts import pictures
from explorer.records import Run
from explorer.ui import board, wall
from explorer.ui.panels import pictures_panel
from explorer.wording.escaping import markdown
from explorer.wording.fates import timing


def show(runs: Sequence[Run]) -> None:
    if fates := wall.recorded(runs):
        st.info(markdown(timing(fates)))
        wall.mount(wall.prepare(fates, play=False, maps=True))
        figures = [*pictures.by_class(fates, hurt=False), *pictures.by_class(fates, hurt=True)]
        board.mount("fates", board.content(figures, runs[0].id, max(2, min(3, len(fates))), led=True))
        board.download("fates", figures)
        st.caption(
            f"Up to {pictures.MOST_CLASSES} classes each, by their largest figure along the run. Retained classes are "
            "measured on the live sample of the test split."
        )
        pictures_panel.download(fates)
    pictures_panel.offer(list(analysis.side_by_side(runs).values()))
    if len({(run.provenance.base, run.class_name) for run in runs}) > 1:
        st.caption("Only runs with the first sorted run's base and forget set stand side by side here.")
