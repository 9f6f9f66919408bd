"""One experiment, along one of its settings."""

from functools import partial

import pandas as pd
import streamlit as st

from explorer.analysis import experiments, lookup, matched_forgetting, method_table, one_rate
from explorer.charts import sweeps as charts
from explorer.jobs import client
from explorer.records import FINAL
from explorer.spec.orders import HIGH_LOW, LOW_HIGH, RANDOM
from explorer.spec.settings import title
from explorer.store import library, queue, shipped, sweeps
from explorer.ui import chart_grid, elements, job_controls, links, visitor
from explorer.ui.panels import (
    classes_panel,
    matched_panel,
    method_table_panel,
    methods_panel,
    order_panel,
    runs_panel,
    storage_panel,
)
from explorer.wording import differences, significance
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording.counts import count_with_noun
from explorer.wording.escaping import markdown

FIRST = "cifar10-rates"  # the experiment to open with


def _narrow(table: pd.DataFrame, axis: str | None) -> tuple[pd.DataFrame, dict[str, object]]:
    """Ask for each other setting that varies, until only the axis, the order and the seed do."""
    fixed = {}
    for field in experiments.FIXED:
        stays = experiments.unaffected(table, field, axis)
        values = experiments.values(table[~stays], field)
        if field != axis and len(values) > 1 and not experiments.follows(table, field, axis):
            label = partial(experiments.tick_label, table, field)
            usual = experiments.default_value(table[~stays], field)
            fixed[field] = links.choice(st.selectbox, title(field), f"at_{field}", values, usual, label, width=190)
            table = table[stays | lookup.equal(table[field], fixed[field])]
    return table, fixed


def _against(whole: pd.DataFrame, table: pd.DataFrame, axis: str, fixed: dict[str, object]) -> None:
    """Plot each order's accuracies along the axis, and their gap across a second one."""
    along = experiments.summarize_by(table, axis)
    figures = [
        draw(along, axis, measure) for draw in (charts.lines, charts.accuracies) for measure in ("forget", "retain")
    ]
    other = next((field for field in experiments.AXES if field in fixed), None)
    rows = lookup.where(whole, **{field: value for field, value in fixed.items() if field != other})
    if other and {LOW_HIGH, HIGH_LOW} <= {*rows["order"]}:
        gaps, runs = experiments.gaps(rows, axis, other)
        figures.append(charts.gaps(gaps, runs, axis, other))
    chart_grid.show("sweep", figures, f"{table.id.iloc[0]}{axis}")
    seeds = count_with_noun([count for count in along.seeds if count] or [0], "seed")
    notes = [f"Mean ± standard deviation over {seeds}." if along.seeds.max() > 1 else f"{seeds} for each point."]
    notes += ["Click a point or a cell to open it in Compare."]
    if diverged := along.diverged.sum():
        notes += [f"Left out, having diverged: {count_with_noun([diverged], 'run')}."]
    elements.caption(notes)


def _verdicts(table: pd.DataFrame, axis: str) -> None:
    """Show the verdict at equal forgetting for each value of the axis."""
    verdicts = {}
    for value in experiments.values(table, axis):
        rows = table[table[axis] == value]
        drawn = matched_forgetting.curves(library.runs_from_table(table if axis == "match_forget" else rows))
        verdicts[experiments.tick_label(table, axis, value)] = matched_forgetting.verdict(
            drawn, rows.match_forget.iloc[0]
        )
    elements.table(
        matched_wording.table(title(axis), verdicts), "At equal forgetting", [matched_wording.TABLE], prose=True
    )
    st.caption(matched_wording.TABLE)


def _along(whole: pd.DataFrame, table: pd.DataFrame, axis: str, fixed: dict[str, object]) -> None:
    top, values, usual = st.container(), experiments.values(table, axis), experiments.default_value(table, axis)
    label, shown = f"The table at {title(axis).lower()}", partial(experiments.tick_label, table, axis)
    value = links.choice(st.selectbox, label, "value", values, usual, shown, width=260)
    with top:
        order_panel.show(library.runs_from_table(table[(table[axis] == value) & table.found_order.notna()]))
        if axis == "match_forget":
            matched_panel.show(matched_forgetting.curves(library.runs_from_table(table)), float(str(value)))
        if axis == "forget":
            classes_panel.show(library.runs_from_table(table))
        if table.match_forget.notna().all() and axis == "method":
            methods_panel.show(table)
        elif table.match_forget.notna().all():
            _verdicts(table, axis)
        else:
            _against(whole, table, axis, fixed)
        if axis == "lr":
            drawn = matched_forgetting.curves(library.runs_from_table(table))
            matched_panel.show(drawn, matched_forgetting.default_level(drawn))
    runs_panel.table(library.runs_from_table(table[table[axis] == value]))


def _one_setting(table: pd.DataFrame) -> None:
    runs = library.runs_from_table(table)
    if not order_panel.show(runs) and runs[0].target is not None:
        matched_panel.show(matched_forgetting.curves(runs), runs[0].target)
    classes_panel.show(runs)
    runs_panel.paths_by(runs, "epoch")
    if runs[0].target is None and (table["order"] == RANDOM).sum() >= 10:
        st.markdown(markdown(" ".join(map(significance.at_one_rate, one_rate.against_random(table)))))
    runs_panel.table(runs)


def _of_this_machine(sweep: sweeps.LocalSweep) -> pd.DataFrame:
    """Show a local sweep's progress, with a way on if it was cut short, and return its table."""
    if unfinished := queue.not_done(sweep.jobs):
        job_controls.watch(sweep.jobs)
        jobs = queue.several(unfinished)
        if not any(job.active for job in jobs) and st.button(f"Run the rest ({count_with_noun([len(jobs)], 'job')})"):
            again = client.submit([job.request for job in jobs], visitor.identity(), background=True)
            sweeps.replace_jobs(sweep, dict(zip([job.id for job in jobs], again, strict=True)))
            st.rerun()
    return library.sweep_table(sweep)


def _table_of_methods(table: pd.DataFrame, sweep: sweeps.LocalSweep | None) -> bool:
    """Show the table of methods if most of the sweep's finished runs were audited, and return whether they were."""
    done = table.id[table.status == "done"].unique().tolist()
    if 2 * library.count_audited(done) <= len(done):
        return False
    if sweep:
        entries = method_table.entries_of_sweep(sweep)
    else:
        entries = list(map(method_table.entry_of_run, library.runs_from_table(table)))
    method_table_panel.show(entries)
    return True


def show() -> None:
    own, controls = sweeps.listed(), st.container(horizontal=True)
    titles = {name: heading for name, (heading, _) in shipped.experiments().items()}
    titles |= {
        name: f"{each.title} ({'made here' if each.jobs else 'brought here'})" for name, each in reversed(own.items())
    }
    below = ["axis", "value", *(f"at_{field}" for field in experiments.FIXED)]
    with controls:
        key = links.choice(
            st.selectbox, "Experiment", "experiment", list(titles), FIRST, titles.__getitem__, below, width=380
        )
    begun = _of_this_machine(own[key]) if key in own else library.experiment_table(key)
    whole = experiments.with_named_sets(experiments.for_each_proxy(begun[begun.status.isin(FINAL)]))
    if whole.empty:
        st.caption("No run of this sweep has finished yet.")
        return
    if _table_of_methods(begun, own.get(key)):
        controls = st.container(horizontal=True)  # the other choices are about what follows that table
    with controls:
        axes = [*experiments.axes(whole), "epoch"]
        axis = links.choice(st.selectbox, "Against", "axis", axes, shown=title, resets=below[1:], width=170)
        table, fixed = _narrow(whole, None if axis == "epoch" else axis)
    st.caption(markdown(differences.describe_fixed_settings(table, axis)))
    if axis == "epoch":
        _one_setting(table)
    else:
        _along(whole, table, axis, fixed)
    if key in own:
        sweep = own[key]
        st.download_button(
            "This sweep as a bundle (zip)",
            lambda: storage_panel.bundle(library.sweep_runs(sweep), sweep.title),
            "sweep.zip",
            on_click="ignore",
        )
