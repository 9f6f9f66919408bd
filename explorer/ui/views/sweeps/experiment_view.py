"""One experiment, along one of its settings."""

from functools import partial

import pandas as pd
import streamlit as st

from explorer.analysis import experiments, lookup, method_table
from explorer.answers import order, outcome, sweep
from explorer.charts import paths
from explorer.charts import sweeps as charts
from explorer.jobs import client
from explorer.records import Run, ids
from explorer.spec import catalog
from explorer.spec.orders import HIGH_LOW, LOW_HIGH, RANDOM
from explorer.spec.settings import title
from explorer.store import library, queue, shipped, sweeps
from explorer.ui import answer_layout, chart_grid, elements, job_controls, links, visitor
from explorer.ui.panels import classes_panel, order_panel, outcome_panel, report_panel, storage_panel
from explorer.web import reports
from explorer.wording import differences
from explorer.wording.counts import count_with_noun
from explorer.wording.escaping import markdown

FIRST = "cifar10-rates"  # the experiment to open with
_BELOW_THE_AXIS = ["value", *(f"at_{field}" for field in experiments.FIXED)]


def _choose(table: pd.DataFrame, field: str, values: list[object], usual: object) -> object:
    label = partial(experiments.tick_label, table, field)
    return links.choice(st.selectbox, title(field), f"at_{field}", values, usual, label, width=170)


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


def _along(whole: pd.DataFrame, table: pd.DataFrame, axis: str, fixed: dict[str, object]) -> None:
    top, values, usual = st.container(), experiments.values(table, axis), experiments.default_value(table, axis)
    label, shown = f"The table at {title(axis).lower()}", partial(experiments.tick_label, table, axis)
    value = links.choice(st.selectbox, label, "value", values, usual, shown, width=260)
    runs = library.runs_from_table(table[table[axis] == value])
    with top:
        for index, answer in enumerate(sweep.along_axis(table, axis, value)):
            answer_layout.show(f"sweep-{index}", answer, f"{table.id.iloc[0]}{axis}")
        order_panel.download_orders(runs)
        if axis == "forget":
            classes_panel.show(library.runs_from_table(table))
        if table.match_forget.isna().any():
            _heat_maps(whole, table, axis, fixed)
        if axis == "lr":
            elements.section("At equal forgetting", "equal", lambda: _at_equal_forgetting(table))
    _table(runs)


def _at_equal_forgetting(table: pd.DataFrame) -> None:
    runs = library.runs_from_table(table)
    answer_layout.show("equal", order.at_equal_forgetting(runs, order.usual_level(runs)), runs[0].id)


def _ends_of_epochs(runs: list[Run]) -> None:
    points = library.points(ids(runs))
    curves = outcome.curves(runs, points[points.epoch % 1 == 0])
    chart_grid.show("epochs", [paths.over_time(curves, y, "epoch") for y in ("forget_acc", "retain_acc")], runs[0].id)


def _one_setting(table: pd.DataFrame) -> None:
    runs = library.runs_from_table(table)
    answer_layout.show("sweep", sweep.along_axis(table, sweep.EPOCH)[0], runs[0].id)
    order_panel.download_orders(runs)
    classes_panel.show(runs)
    if (table["order"] == RANDOM).sum() >= 10 and (against_luck := order.at_one_rate(runs)):
        answer_layout.show("luck", against_luck)
    if table.epochs.max() > 2:
        is_linked = st.query_params.get("points") == "ends"
        elements.section("Ends of epochs only", "ends", lambda: _ends_of_epochs(runs), is_linked)
    _table(runs)


def _of_this_machine(own: sweeps.LocalSweep) -> pd.DataFrame:
    """Show a local sweep's progress, with a way on if it was cut short, and return its table."""
    if unfinished := queue.not_done(own.jobs):
        job_controls.watch(own.jobs)
        jobs = queue.several(unfinished)
        if not any(job.active for job in jobs) and st.button(f"Run the rest ({count_with_noun([len(jobs)], 'job')})"):
            again = client.submit([job.request for job in jobs], visitor.identity(), background=True)
            sweeps.replace_jobs(own, dict(zip([job.id for job in jobs], again, strict=True)))
            st.rerun()
    return library.sweep_table(own)


def _entries(table: pd.DataFrame, own: sweeps.LocalSweep | None) -> list[method_table.Entry]:
    return method_table.entries_of_sweep(own) if own else method_table.entries_of_table(table)


def _downloads(heading: str, table: pd.DataFrame, own: sweeps.LocalSweep | None) -> None:
    has_own_data = not table.dataset.isin(list(catalog.DATASETS)).all()
    with st.container(horizontal=True):
        report_panel.download(
            "sweep",
            lambda: reports.of_sweep(heading, library.runs_from_table(table), _entries(table, own)),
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
    titles = {name: heading for name, (heading, _) in shipped.experiments().items()}
    titles |= {
        name: f"{each.title} ({'made here' if each.jobs else 'brought here'})" for name, each in reversed(own.items())
    }
    with controls:
        below = ["axis", *_BELOW_THE_AXIS]
        key = links.choice(
            st.selectbox, "Experiment", "experiment", list(titles), FIRST, titles.__getitem__, below, width=380
        )
    begun = _of_this_machine(own[key]) if key in own else library.experiment_table(key)
    if (whole := sweep.finished(begun)).empty:
        st.caption("No run of this sweep has finished yet.")
        return
    if sweep.is_mostly_audited(begun):
        with elements.plain_errors():
            for index, answer in enumerate(sweep.methods(_entries(begun, own.get(key)))):
                answer_layout.show(f"methods-{index}", answer, key)
        controls = st.container(horizontal=True)  # the other choices are about what follows that table
    with controls:
        axes = [*experiments.axes(whole), sweep.EPOCH]
        axis = links.choice(st.selectbox, "Against", "axis", axes, shown=title, resets=_BELOW_THE_AXIS, width=170)
        table, fixed = sweep.narrow(whole, axis, _choose)
    st.caption(markdown(differences.describe_fixed_settings(table, axis)))
    if axis == sweep.EPOCH:
        _one_setting(table)
    else:
        _along(whole, table, axis, fixed)
    _downloads(own[key].title if key in own else titles[key], begun, own.get(key))
