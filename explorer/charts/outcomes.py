"""Where runs ended."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from explorer.analysis import lookup
from explorer.analysis.series import Series
from explorer.charts import style
from explorer.charts.style import Figure, Trace, axis, figure, scatter
from explorer.records import Accuracies
from explorer.reports import Audit, Similarity
from explorer.spec import catalog
from explorer.spec.orders import ORDERS
from explorer.wording import escaping

MAX_CLASSES = 12


def _bars(series: Series, x: Sequence[str], y: Iterable[float]) -> Trace:
    look = style.series_style(series)
    pattern = {"shape": "x\\+|-"[(series.variant - 1) % 5] if series.variant else ORDERS[series.order].pattern}
    marker = {"color": ORDERS[series.order].colour, "pattern": pattern | {"fillmode": "overlay", "size": 6}}
    return {
        "type": "bar",
        "x": list(map(escaping.plotly, x)),
        "y": style.numbers(y),
        "name": look["name"],
        "marker": marker,
    }


def split(series: Sequence[Series], parts: pd.DataFrame, measure: str = "forget") -> Figure:
    rows = {each.label: parts[parts.series == each.label] for each in series}
    traces = [_bars(each, rows[each.label].part, rows[each.label][measure]) for each in series if len(rows[each.label])]
    y = axis(style.FORGET if measure == "forget" else style.RETAIN, range=[0, 103])
    on = " or -".join(dict.fromkeys(each.runs[0].forget_split for each in series)) if measure == "forget" else "test"
    return figure(f"Weights or statistics? {measure.capitalize()}-{on} accuracy", traces, axis(), y)


def _by_class(title: str, y_title: str, series: Sequence[Series], values: list[np.ndarray]) -> Figure:
    """Bars for the classes with the largest values."""
    classes = series[0].runs[0].classes
    sizes = np.nan_to_num(np.abs(values), nan=-1).max(0)
    shown = [index for index in np.sort(np.argsort(-sizes, kind="stable")[:MAX_CLASSES]) if sizes[index] >= 0]
    traces = [_bars(each, [classes[i] for i in shown], row[shown]) for each, row in zip(series, values, strict=True)]
    title += f" (the {MAX_CLASSES} largest of {len(classes)})" if len(classes) > MAX_CLASSES else ""
    return figure(title, traces, axis(type="category"), axis(y_title), showlegend=True)


def damage(series: Sequence[Series]) -> Figure:
    changes = [
        np.mean(
            [
                np.array(run.final.per_class, float) - np.array(run.original.per_class, float)
                for run in each.runs
                if run.final
            ],
            0,
        )
        for each in series
    ]
    for each, change in zip(series, changes, strict=True):
        change[each.runs[0].spec.forget_set.test(np.arange(len(change)))] = np.nan
    return _by_class("Damage to each retained class", "Change in test accuracy (points)", series, changes)


def destinations(series: Sequence[Series]) -> Figure:
    counts = [np.sum([run.final.predicted for run in each.runs if run.final], 0) for each in series]
    shares = [100 * row / row.sum() for row in counts]
    return _by_class("What the forgotten samples are taken for", "Share of them (%)", series, shares)


def _ends(title: str, traces: list[Trace], split: str) -> Figure:
    return figure(
        title,
        traces,
        axis(f"Forget-{split} accuracy (%)", range=style.PERCENT),
        style.retain_axis((y for trace in traces for y in trace["y"]), "Retain-test accuracy (%)"),
        showlegend=True,
    )


def cloud(runs: pd.DataFrame) -> Figure:
    """The end of every seed: many shuffles, with the sorted orders placed among them."""
    traces = []
    for order in dict.fromkeys([*ORDERS, *runs["order"]]):
        if len(rows := runs[(runs["order"] == order) & (runs.status == "done")]):
            look = style.ordering(order, f"{catalog.label('order', order)} ({len(rows)})")
            look["marker"] |= {"size": 14 if ORDERS[order].scored else 9, "opacity": 0.65}
            look |= {"customdata": rows.seed.tolist(), "hovertemplate": "seed %{customdata}: %{x:.1f}, %{y:.1f}"}
            traces.append(scatter(lookup.forget_acc(rows), rows.retain_test_acc, "markers", **look))
    return _ends("Where each seed ends", traces, "test" if runs.forget_test_n.all() else "train")


def models(accuracies: dict[str, Accuracies]) -> Figure:
    """Forget and retain test accuracy of a few named models."""
    traces = [
        {
            "type": "bar",
            "x": list(accuracies),
            "y": style.numbers(getattr(each, metric) for each in accuracies.values()),
            "name": name,
        }
        | {"marker": {"color": colour, "pattern": {"shape": shape, "fillmode": "overlay"}}}
        | {"texttemplate": "%{y:.0f}", "textposition": "outside", "cliponaxis": False}
        for metric, name, colour, shape in (
            ("forget_test_acc", "The class to forget", style.PURPLE, ""),
            ("retain_test_acc", "The other classes", style.GREY, "/"),
        )
    ]
    return figure("Test accuracy of three models", traces, axis(), axis("Accuracy (%)", range=[0, 110]))


def layers(audits: Mapping[str, tuple[Series, Audit]]) -> list[Figure]:
    """Each block's likeness to the original and to the retrained model, on forget and on retain samples."""
    measured = [(series, audit.cka) for series, audit in audits.values() if audit.cka]

    def line(cka: dict[str, Similarity], against: str, on: str) -> Trace:
        values = [getattr(getattr(each, against), on) for each in cka.values()]
        return {"type": "scatter", "mode": "lines+markers", "x": list(map(escaping.plotly, cka)), "y": values}

    figures = []
    for against, on in product(("original", "retrained"), ("forget", "retain")) if measured else ():
        traces = [line(cka, against, on) | style.series_style(series) for series, cka in measured]
        if against == "retrained":
            traces.append(line(measured[0][1], "between", on) | {"name": "Original", "line": {"color": style.GREY}})
        x, y = axis("Block", type="category"), axis("CKA", range=[0, 1.03])
        figures.append(figure(f"Against the {against} model, on {on} samples", traces, x, y, showlegend=True))
    return figures
