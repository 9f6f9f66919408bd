"""What happened: to the runs, to each sample and to each class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import streamlit as st

from explorer.analysis import sample_history, series
from explorer.answers import outcome
from explorer.answers.comparison import SEEDS, TIME, drawing_choices
from explorer.charts import comparison, outcomes, pictures
from explorer.charts.record import Chart
from explorer.records.runs import Run, ids
from explorer.records.trajectories import Point, Step
from explorer.store import library
from explorer.ui import answer_layout, chart_grid, elements, links, wall
from explorer.ui.panels import classes_panel, pictures_panel
from explorer.web import payloads
from explorer.wording import results_table
from explorer.wording.escaping import markdown
from explorer.wording.sample_history import timing


def show(runs: Sequence[Run]) -> None:
    x, each_seed = drawing_choices(links.current())
    with answer_layout.show("outcome", outcome.what_happened(library, runs, x, each_seed), f"{ids(runs)}{x}"):
        for choice in (TIME, SEEDS):
            links.offer(st.segmented_control, choice, label_visibility="collapsed")
    classes_panel.show(runs)


def trajectory_figures(runs: Sequence[Run], x: str, each_seed: bool) -> dict[str, Chart]:
    return comparison.figures(runs, library.table(Point, ids(runs)), library.table(Step, ids(runs)), x, each_seed)


def trajectories(runs: Sequence[Run]) -> None:
    drawn = trajectory_figures(runs, *(choices := drawing_choices(links.current())))
    chart_grid.show("paths", list(drawn.values())[:6], f"{ids(runs)}{choices}", columns=3, play=False)
    notes = [results_table.live_sample(runs), "Lines are means over seeds; the pale bands span them."]
    if "weight_space" in drawn:
        notes.append("Weight space is a 64-number sketch of θ − θ₀ on its two principal axes, each to its own scale.")
    else:
        notes.append("There is no picture of weight space: it needs one original model whose weights moved.")
    elements.caption(notes)


def class_figures(runs: Sequence[Run]) -> list[Chart]:
    groups = series.group([run for run in runs if run.final and run.classes == runs[0].classes])
    charts = (outcomes.damage, outcomes.destinations) if runs[0].spec.task.has_classes else (outcomes.damage,)
    return [chart(groups) for chart in charts if groups]


def classes(runs: Sequence[Run]) -> None:
    chart_grid.show("damage", class_figures(runs), str(ids(runs)))
    st.caption(
        f"Means over seeds on all the reported {runs[0].words.reported}, for the finished runs on the first run's data."
    )


def _by_class(histories: Mapping[str, sample_history.SampleHistory], revision: str) -> None:
    figures = [*pictures.by_class(histories, hurt=False), *pictures.by_class(histories, hurt=True)]
    columns = max(2, min(3, len(histories)))
    chart_grid.mount("samples", payloads.chart_grid(figures, chart_grid.plotly_url(), revision, columns, led=True))
    chart_grid.download("samples", figures)
    st.caption(
        f"Up to {pictures.MAX_CLASSES} classes each, by their largest figure along the run. Retained classes are "
        "measured on the trajectories' sample of the test split."
    )


def samples(runs: Sequence[Run]) -> None:
    if walls := outcome.walls(library, runs):
        histories = walls.histories
        st.markdown(markdown(timing(histories)))
        wall.mount("samples", wall.prepare(replace(walls, maps=True)))
        if runs[0].spec.task.has_classes:
            _by_class(histories, runs[0].id)
        pictures_panel.download(histories)
    pictures_panel.offer(list(sample_history.side_by_side(runs).values()))
    if len({(run.provenance.base, run.forget_name) for run in runs}) > 1:
        st.caption("Only runs with the first sorted run's original model and forget set stand side by side here.")
