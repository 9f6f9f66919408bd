"""The forget set as pictures: each one's outcome, its features, and the classes that gain and lose."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import sample_history as analysis
from explorer.charts import pictures
from explorer.records import Run
from explorer.ui import chart_grid, wall
from explorer.ui.panels import pictures_panel
from explorer.wording.escaping import markdown
from explorer.wording.sample_history import timing


def show(runs: Sequence[Run]) -> None:
    if histories := wall.recorded(runs):
        st.info(markdown(timing(histories)))
        wall.mount(wall.prepare(histories, play=False, maps=True))
        figures = [*pictures.by_class(histories, hurt=False), *pictures.by_class(histories, hurt=True)]
        chart_grid.mount("fates", chart_grid.content(figures, runs[0].id, max(2, min(3, len(histories))), led=True))
        chart_grid.download("fates", figures)
        st.caption(
            f"Up to {pictures.MAX_CLASSES} classes each, by their largest figure along the run. Retained classes are "
            "measured on the live sample of the test split."
        )
        pictures_panel.download(histories)
    pictures_panel.offer(list(analysis.side_by_side(runs).values()))
    if len({(run.provenance.base, run.forget_name) for run in runs}) > 1:
        st.caption("Only runs with the first sorted run's base and forget set stand side by side here.")
