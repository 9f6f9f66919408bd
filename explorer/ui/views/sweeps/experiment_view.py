"""One experiment, along one of its settings."""

import pandas as pd
import streamlit as st

from explorer.analysis import experiments, lookup, method_table
from explorer.answers import outcome, sweep, sweep_view
from explorer.answers.sweep_view import SweepView
from explorer.charts import paths
from explorer.charts import sweeps as charts
from explorer.jobs import client
from explorer.loading.sweep_runs import entries_of_sweep
from explorer.pieces.order import HIGH_LOW, LOW_HIGH
from explorer.records.runs import Run, ids
from explorer.records.trajectories import Point
from explorer.spec import catalog
from explorer.store import library, queue, shipped, sweeps
from explorer.ui import answer_layout, chart_grid, elements, links, visitor, watching
from explorer.ui.panels import classes_panel, order_panel, outcome_panel, report_panel, storage_panel
from explorer.web import reports
from explorer.wording import method_table as table_wording
from explorer.wording.counts import count_with_noun
from explorer.wording.escaping import markdown

FIRST = "cifar10-rates"  # the experiment to open with


def _heat_maps(whole: pd.DataFrame, table: pd.DataFrame, axis: str, fixed: dict[str, object]) -> None:
    """Plot each order's accuracies along the axis, and their gap across a second one."""
    along = experiments.summarize_by(table, axis)
    figures = [charts.accuracies(along, axis, measure) for measure in ("forget", "retain")]
    other = next((field for field in experiments.AXES if field in fixed), None)
    rows = lookup.where(whole, **{field: value for field, value in fixed.items() if field != other})
    if other and {LOW_HIGH, HIGH_LOW} <= {*rows["order"]}:
        gaps, runs = experiments.gaps(rows, axis, other)
        figures.append(charts.gaps(gaps, runs, axis, other))
    chart_grid.show("heat-maps", figures, f"{table.id.iloc[0]}{axis}")
    st.caption("Click a point or a cell to open it in Compare.")


def _table(runs: list[Run]) -> None:
    outcome_panel.warnings(runs)
    outcome_panel.table(runs)
    links.to_compare("Open in Compare", runs)


def _along(whole: pd.DataFrame, view: SweepView) -> None:
    if view.axis == "forget":
        classes_panel.show(library.runs_from_table(view.rows))
    if view.rows.match_forget.isna().any() and view.rows["order"].nunique() > 1:
        _heat_maps(whole, view.rows, view.axis, view.fixed)
    if view.axis == "lr":
        links.section(
            "At equal forgetting",
            sweep_view.AT_EQUAL_FORGETTING,
            lambda: answer_layout.show("equal", view.at_equal_forgetting, view.rows.id.iloc[0]),
        )


def _ends_of_epochs(runs: list[Run]) -> None:
    points = library.table(Point, ids(runs))
    curves = outcome.curves(library, runs, points[points.epoch % 1 == 0])
    chart_grid.show("epochs", [paths.over_time(curves, y, "epoch") for y in ("forget_acc", "retain_acc")], runs[0].id)


def _over_time(runs: list[Run]) -> None:
    classes_panel.show(runs)
    if max(run.spec.epochs for run in runs) > 2:
        is_linked = st.query_params.get("points") == "ends"
        links.section("Ends of epochs only", "ends", lambda: _ends_of_epochs(runs), is_linked)


def _of_this_machine(own: sweeps.LocalSweep) -> pd.DataFrame:
    """Show a local sweep's progress, with a way on if it was cut short, and return its table."""
    if unfinished := queue.not_done(own.jobs):
        watching.watch(client.states(own.jobs))
        jobs = queue.several(unfinished)
        if not any(job.active for job in jobs) and st.button(f"Run the rest ({count_with_noun([len(jobs)], 'job')})"):
            again = client.submit([job.request for job in jobs], visitor.identity(), background=True)
            sweeps.replace_jobs(own, dict(zip([job.id for job in jobs], again, strict=True)))
            st.rerun()
    return library.sweep_table(own)


def _entries(table: pd.DataFrame, own: sweeps.LocalSweep | None) -> list[method_table.SweepRun]:
    return entries_of_sweep(own) if own else method_table.entries_of_table(library, table)


def _methods(key: str, entries: list[method_table.SweepRun]) -> None:
    tables = sweep.method_tables(entries, links.current())
    answers = sweep.methods(library, tables)
    places = [answer_layout.show(f"methods-{index}", answer, key) for index, answer in enumerate(answers)]
    for place in [place for place, answer in zip(places, answers, strict=True) if answer.tables][:1]:
        with place:
            headings = {name: text for table in tables for name, text in table_wording.column_headings(table).items()}
            links.several("Columns", sweep.COLUMNS, headings, placeholder="All")
            if len(method_table.tables(entries)) < len(method_table.tables(entries, pooled=False)):
                links.offer(st.segmented_control, sweep.POOLING)


def _downloads(heading: str, table: pd.DataFrame, own: sweeps.LocalSweep | None) -> None:
    link = links.current()
    has_own_data = not table.dataset.isin(list(catalog.DATASETS)).all()
    with st.container(horizontal=True):
        report_panel.download(
            "sweep",
            lambda: reports.of_sweep(heading, library.runs_from_table(table), _entries(table, own), link),
            has_own_data,
        )
        if own:
            st.download_button(
                "This sweep as a bundle (zip)",
                lambda: storage_panel.bundle(library.sweep_runs(own), own.title),
                "sweep.zip",
                on_click="ignore",
            )


def show() -> None:
    own, controls = sweeps.listed(), st.container(horizontal=True)
    titles = {
        name: f"{listed.title} ({'made here' if listed.jobs else 'brought here'})" for name, listed in own.items()
    }
    titles |= {name: heading for name, (heading, _) in shipped.experiments().items()}
    with controls:
        below = ["axis", sweep.COLUMNS, sweep.POOLING.name, *sweep_view.BELOW_THE_AXIS]
        key = links.choice(
            st.selectbox, "Experiment", "experiment", list(titles), FIRST, titles.__getitem__, below, width=380
        )
    begun = _of_this_machine(own[key]) if key in own else library.experiment_table(key)
    if (whole := sweep.finished(begun)).empty:
        st.caption("No run of this sweep has finished yet.")
        return
    if sweep.is_mostly_audited(library, begun):
        with elements.plain_errors():
            _methods(key, _entries(begun, own.get(key)))
        controls = st.container(horizontal=True)  # the other choices are about what follows that table
    view = sweep_view.of_link(library, whole, links.current())
    with controls:
        for choice in filter(None, [*view.choices, view.closer_look]):
            links.offer(st.selectbox, choice, width=190)
    st.caption(markdown(view.description))
    for index, answer in enumerate(view.answers):
        answer_layout.show(f"sweep-{index}", answer, f"{view.rows.id.iloc[0]}{view.axis}")
    order_panel.download_orders(runs := view.runs_up_close)
    if view.axis == sweep.EPOCH:
        _over_time(runs)
    else:
        _along(whole, view)
    _table(runs)
    _downloads(own[key].title if key in own else titles[key], begun, own.get(key))
