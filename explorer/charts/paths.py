"""Trajectories. For the browser to play them, a trace's `meta.at` gives the step of each point, and a marker's
`meta.head_of` names the line whose end it marks.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from explorer.analysis.trajectories import Curve, pareto
from explorer.charts import style
from explorer.charts.style import Figure, Trace, axis, figure, scatter
from explorer.spec.orders import ORDERS
from explorer.wording import escaping

MAX_POINTS = 400


def _line(rows: pd.DataFrame, x: str, y: str, who: str = "", **more: Any) -> Trace:
    rows = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MAX_POINTS)).astype(int))]
    steps = rows.index.tolist()
    hover = {"customdata": steps, "hovertemplate": who + "step %{customdata}: %{x:.4~g}, %{y:.4~g}"}
    return scatter(steps if x == "step" else rows[x], rows[y], meta={"at": steps}, **hover) | more


def _traces(
    curves: Sequence[Curve], x: str, y: str, singles: bool, band: Callable[[Curve], list[Trace]]
) -> list[Trace]:
    traces = []
    for curve in curves:
        look, key = style.series_style(curve.series), f"{curve.series.order}-{curve.series.variant}"
        quiet = look | {"showlegend": False}
        thin = quiet | {"line": look["line"] | {"width": 1.2}, "opacity": 0.7}
        mode = "lines+markers" if curve.series.variant else "lines"
        bases = len({draw.base_seed for draw in curve.draws}) > 1
        seeds = [f"seed {draw.seed}" + (f" on base {draw.base_seed}, " if bases else ", ") for draw in curve.draws]
        who = seeds[0] if len(curve.averaged) == 1 else f"mean of {len(curve.averaged)} seeds, "
        traces.append(
            _line(curve.mean, x, y, who, **look, mode=mode, uid=key, showlegend=True)
            | {"marker": look["marker"] | {"maxdisplayed": 10}}
        )
        head = _line(curve.mean[-1:], x, y, who, **quiet, mode="markers", uid=f"{key}-head")
        traces.append(head | {"marker": look["marker"] | {"size": 13}, "meta": {"head_of": key}})
        each = list(zip([*curve.averaged, *curve.apart], seeds, strict=True))
        extras = [_line(rows, x, y, seed, **thin) for rows, seed in each[0 if singles else len(curve.averaged) :]]
        if len(curve.averaged) > 1:
            extras += [
                trace | {"legendgroup": look["name"], "showlegend": False, "hoverinfo": "skip", "hovertemplate": None}
                for trace in band(curve)
            ]
        traces += [trace | {"uid": f"{key}-{index}"} for index, trace in enumerate(extras)]
    return traces


def _behind(curves: Sequence[Curve], x: str, y: str, name: str) -> list[Trace]:
    """Other runs, drawn faintly under one legend entry."""
    return [
        _line(curve.mean, x, y, name=name, legendgroup=name, legendrank=2000, showlegend=index == 0, opacity=0.45)
        | {"line": style.series_style(curve.series)["line"] | {"width": 2}, "uid": f"behind-{index}"}
        for index, curve in enumerate(curves)
    ]


def _halo(curve: Curve, x: str, y: str) -> list[Trace]:
    """On a plane a path doubles back, so its band is each seed's own path, wide and pale."""
    line = {"color": style.faint(ORDERS[curve.series.order].colour, 0.3 / len(curve.averaged)), "width": 9}
    return [_line(rows, x, y, line=line) for rows in curve.averaged]


def _retain_axis(curves: Sequence[Curve]) -> dict[str, Any]:
    return style.retain_axis(curve.mean.retain_acc.max() for curve in curves)


def _aims(curves: Sequence[Curve]) -> list[float]:
    """Where unseen images stand, if samples are forgotten: one level for each series' forget set."""
    each = ([run.aim for run in curve.series.runs if run.aim is not None] for curve in curves)
    return sorted({round(float(np.mean(aims)), 1) for aims in each if aims})


def plane(
    curves: Sequence[Curve],
    singles: bool = False,
    front: bool = False,
    behind: Sequence[Curve] = (),
    behind_name: str = "",
    target: float | None = None,
) -> Figure:
    x, y = "forget_acc", "retain_acc"
    traces = _behind(behind, x, y, behind_name) + _traces(curves, x, y, singles, lambda curve: _halo(curve, x, y))
    if front and curves:
        best = pareto(pd.concat([rows for curve in curves for rows in (*curve.averaged, *curve.apart)]))
        rings = {"marker": {"color": style.GREY, "symbol": "circle-open", "size": 11}, "legendrank": 2000}
        traces.insert(0, scatter(best[x], best[y], "markers", name="Unbeaten points", uid="front", **rings))
    aims = _aims([*curves, *behind])
    shapes = [style.rule(x=level) for level in (aims if target is None else [target])]
    best_place = "top left is best" if not aims else "best: high, on the line" if target is None else "of samples"
    title = f"Forgetting against retaining ({best_place})"
    return figure(
        title, traces, axis(style.FORGET, range=style.PERCENT), _retain_axis([*curves, *behind]), shapes=shapes
    )


_OF_SAMPLES = {
    "forget_acc": "Accuracy on the forgotten samples (line: unseen ones)",
    "retain_acc": "Accuracy on the test split",
    "forget_loss": "Loss on the forgotten samples",
    "retain_loss": "Loss on the test split",
}
_MEASURES = {
    "accuracy": ("", axis("Accuracy (%)", range=style.PERCENT)),
    "forget_acc": ("Accuracy on the forgotten class", axis(style.FORGET, range=style.PERCENT)),
    "retain_acc": ("Accuracy on the other classes", axis(style.RETAIN)),
    "forget_loss": ("Loss on the forgotten class", axis("Forget loss")),
    "retain_loss": ("Loss on the other classes", axis("Retain loss")),
    "loss": ("Loss of each batch", axis("Batch loss", type="log")),
    "grad_norm": ("Gradient norm of each batch", axis("Gradient norm", type="log")),
    "drift": ("Distance from the base's weights", axis("‖θ − θ₀‖")),
}


def over_time(
    curves: Sequence[Curve],
    measure: str,
    x: str = "step",
    singles: bool = False,
    last: float | None = None,
    behind: Sequence[Curve] = (),
    behind_name: str = "",
) -> Figure:
    """A measure by step or by epoch, with the range over seeds as a band."""

    def band(curve: Curve) -> list[Trace]:
        fill = {"fill": "tonexty", "fillcolor": style.faint(ORDERS[curve.series.order].colour, 0.16)}
        return [
            _line(curve.low, x, measure, line={"width": 0}),
            _line(curve.high, x, measure, line={"width": 0}, **fill),
        ]

    title, y = _MEASURES[measure]
    y = _retain_axis([*curves, *behind]) if measure == "retain_acc" else y
    if aims := _aims([*curves, *behind]):
        title = _OF_SAMPLES.get(measure, title)
    elif any(curve.series.runs[0].spec.forget for curve in (*curves, *behind)):
        title = title.replace("forgotten class", "forgotten classes")
    traces = _behind(behind, x, measure, behind_name) + _traces(curves, x, measure, singles, band)
    along = axis(x.capitalize()) | ({"range": [-0.02 * last, 1.03 * last]} if last else {})
    return figure(title, traces, along, y, shapes=[style.rule(y=aim) for aim in aims if measure == "forget_acc"])


def of_class(curves: Sequence[Curve], label: int, arrivals: Sequence[int]) -> Figure:
    """One of several forgotten classes, with a line where each further request begins."""
    run, chart = curves[0].series.runs[0], over_time(curves, "accuracy")
    title = escaping.plotly(f"Forgetting {run.forget_name}: accuracy on {run.classes[label]}")
    chart["layout"] |= {"title": {"text": title}, "shapes": [style.rule(x=step) for step in arrivals], "height": 260}
    return chart


def weight_space(curves: Sequence[Curve], explained: np.ndarray, singles: bool = False) -> Figure:
    traces = _traces(curves, "first", "second", singles, lambda curve: _halo(curve, "first", "second"))
    traces.append(scatter([0], [0], "markers", name="Base", marker={"color": style.GREY, "symbol": "star", "size": 13}))
    x, y = (axis(f"Axis {index + 1} ({share:.1%} of variance)") for index, share in enumerate(explained))
    return figure("Paths through weight space", traces, x, y)
