"""Where runs ended."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from explorer.analysis.audits import recovered
from explorer.analysis.series import Series
from explorer.charts import style
from explorer.charts.record import Axis, Bars, Chart, Line, Look, Tooltip, dots
from explorer.pieces.metric import METRICS, Figures, Model
from explorer.pieces.order import ORDERS
from explorer.records.audits import Audit, Similarity
from explorer.records.tables import final_forget, final_retain, tasks_of
from explorer.spec import catalog

MAX_CLASSES = 12


def ablation(series: Sequence[Series], table: pd.DataFrame, measure: str = "forget") -> Chart:
    """Plot the rows of `batchnorm_ablation.ablation_table`."""
    rows = [(group, table[table.series == group.label]) for group in series]
    bars = [Bars(own.part, own[measure], style.series_look(group), group.label) for group, own in rows if len(own)]
    y = style.percent_axis(f"{measure} accuracy", (0, 103))
    forget_splits = dict.fromkeys(group.runs[0].forget_split for group in series)
    split = " or -".join(forget_splits) if measure == "forget" else "test"
    return Chart(f"Weights or statistics? {measure.capitalize()}-{split} accuracy", bars, Axis(), y)


def _by_class(title: str, y_title: str, series: Sequence[Series], values: list[np.ndarray]) -> Chart:
    """Draw bars for the classes with the largest values."""
    classes = series[0].runs[0].classes
    sizes = np.nan_to_num(np.abs(values), nan=-1).max(0)
    shown = [label for label in np.sort(np.argsort(-sizes, kind="stable")[:MAX_CLASSES]) if sizes[label] >= 0]
    names = [classes[label] for label in shown]
    rows = zip(series, values, strict=True)
    bars = [Bars(names, row[shown], style.series_look(group), group.label) for group, row in rows]
    title += f" (the {MAX_CLASSES} largest of {len(classes)})" if len(classes) > MAX_CLASSES else ""
    return Chart(title, bars, Axis(), Axis(y_title))


def _mean_change_by_class(series: Series) -> np.ndarray:
    """Return the change in each class's test accuracy, with NaN for the forgotten ones."""
    finals = np.array([run.final.per_class for run in series.runs if run.final], float)
    change = (finals - np.array([run.original.per_class for run in series.done], float)).mean(0)
    change[series.runs[0].spec.forget_set.classes] = np.nan
    return change


def damage(series: Sequence[Series]) -> Chart:
    changes = [_mean_change_by_class(group) for group in series]
    words = series[0].runs[0].words
    y_title = f"Change in {words.retain_test} (points)"
    return _by_class(f"Damage to each retained {words.group}", y_title, series, changes)


def destinations(series: Sequence[Series]) -> Chart:
    counts = [np.sum([run.final.predicted for run in group.runs if run.final], 0) for group in series]
    shares = [100 * row / row.sum() for row in counts]
    return _by_class("What the forgotten samples are taken for", "Share of them (%)", series, shares)


def seed_cloud(runs: pd.DataFrame) -> Chart:
    """Plot the end of every seed: many shuffles, with the sorted orders placed among them."""
    marks, done = [], runs[runs.status == "done"]
    for order in dict.fromkeys([*ORDERS, *runs["order"]]):
        if len(rows := done[done["order"] == order]):
            look = replace(style.order_look(order), size=14 if ORDERS[order].scored else 9, opacity=0.65)
            name = f"{catalog.label('order', order)} ({len(rows)})"
            tooltip = Tooltip("seed %{customdata}: %{x:.1f}, %{y:.1f}", rows.seed.tolist())
            marks.append(dots(final_forget(rows), final_retain(rows), look, name, tooltip=tooltip))
    words = tasks_of(runs)[0].words
    x = style.percent_axis("forget-test accuracy" if runs.forget_test_n.all() else words.forget_train)
    return Chart("Where each seed ends", marks, x, style.retain_axis(final_retain(done), words.retain_test))


def models(accuracies: dict[str, Figures]) -> Chart:
    """Plot the forget and retain test accuracy of a few named models."""
    names, forget = list(accuracies), [figures.forget for figures in accuracies.values()]
    retain = [figures.retain for figures in accuracies.values()]
    bars = [
        Bars(names, forget, Look(style.PURPLE), "The class to forget", show_values=True),
        Bars(names, retain, Look(pattern="/"), "The other classes", show_values=True),
    ]
    return Chart("Test accuracy of three models", bars, Axis(), Axis("Accuracy (%)", (0, 110)))


def _recovered(audit: Audit, model: Model) -> dict[str, float]:
    """Return a model's forget accuracy as it is, and after each attempt to bring the forget set back."""
    attempts = {
        METRICS[name].label.removesuffix(" forget / retain"): value for name, value in recovered(audit, model).items()
    }
    as_it_is = {"As it is": figures.forget} if (figures := getattr(audit, model)) else {}
    return as_it_is | {textwrap.fill(label, 14): value for label, value in attempts.items()}


def recovery(audited: Sequence[tuple[Series, Audit]]) -> Chart:
    """Plot runs that were audited against one retrained model, as the mean of each series."""
    labels = [group.label for group, _ in audited]
    every = pd.DataFrame([_recovered(audit, "unlearned") for _, audit in audited], labels)
    looks = {group.label: style.series_look(group) for group, _ in audited}
    shown = [(label, look, every.loc[[label]].mean().dropna().to_dict()) for label, look in looks.items()]
    shown.append(("Retrained", Look(style.PURPLE), _recovered(audited[0][1], "retrained")))
    bars = [
        Bars(list(percents), list(percents.values()), look, name, show_values=True)
        for name, look, percents in shown
        if percents
    ]
    y = style.percent_axis(audited[0][0].runs[0].words.forget, (0, 112))
    return Chart("How much of the forget set comes back", bars, Axis(), y)


def _cka_line(cka: dict[str, Similarity], against: str, samples: str, look: Look, name: str) -> Line:
    values = [getattr(getattr(block, against), samples) for block in cka.values()]
    return Line(list(cka), np.array(values, float), look, name, markers=True)


def layers(audits: Mapping[str, tuple[Series, Audit]]) -> list[Chart]:
    """Plot each block's similarity to the original and to the retrained model, on forget and on retain samples."""
    measured = [(series, audit.cka) for series, audit in audits.values() if audit.cka]
    charts = []
    models = ("original", "retrained") if all(audit.retrained for _, audit in audits.values()) else ("original",)
    for against, samples in product(models, ("forget", "retain")) if measured else ():
        lines = [_cka_line(cka, against, samples, style.series_look(series), series.label) for series, cka in measured]
        if against == "retrained":
            lines.append(_cka_line(measured[0][1], "between", samples, Look(), "Original"))
        title = f"Against the {against} model, on {samples} samples"
        charts.append(Chart(title, lines, Axis("Block"), Axis("CKA", (0, 1.03))))
    return charts
