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

MOST_POINTS = 400


def _line(rows: pd.DataFrame, x: str, y: str, **more: Any) -> Trace:
    rows = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MOST_POINTS)).astype(int))]
    steps = rows.index.tolist()
    hover = {"customdata": steps, "hovertemplate": "step %{customdata}: %{x:.4~g}, %{y:.4~g}"}
    return scatter(steps if x == "step" else rows[x], rows[y], meta={"at": steps}, **hover) | more


def _traces(
    curves: Sequence[Curve], x: str, y: str, singles: bool, band: Callable[[Curve], list[Trace]]
) -> list[Trace]:
    traces = []
    for curve in curves:
        look, key = style.of(curve.series), f"{curve.series.order}-{curve.series.variant}"
        quiet = look | {"showlegend": False}
        thin = quiet | {"line": look["line"] | {"width": 1.2}, "opacity": 0.7}
        mode = "lines+markers" if curve.series.variant else "lines"
        traces.append(
            _line(curve.mean, x, y, **look, mode=mode, uid=key, showlegend=True)
            | {"marker": look["marker"] | {"maxdisplayed": 10}}
        )
        head = _line(curve.mean[-1:], x, y, **quiet, mode="markers", uid=f"{key}-head")
        traces.append(head | {"marker": look["marker"] | {"size": 13}, "meta": {"head_of": key}})
        extras = [_line(rows, x, y, **thin) for rows in [*curve.apart, *(curve.averaged if singles else [])]]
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
        _line(curve.mean, x, y, name=name, legendgroup=name, legendrank=2000, showlegend=index == 0, opacity=0.25)
        | {"line": style.of(curve.series)["line"] | {"width": 2}, "uid": f"behind-{index}"}
        for index, curve in enumerate(curves)
    ]


def _halo(curve: Curve, x: str, y: str) -> list[Trace]:
    """On a plane a path doubles back, so its band is each seed's own path, wide and pale."""
    line = {"color": style.faint(ORDERS[curve.series.order].colour, 0.3 / len(curve.averaged)), "width": 9}
    return [_line(rows, x, y, line=line) for rows in curve.averaged]


def _retain_axis(curves: Sequence[Curve]) -> dict[str, Any]:
    return style.retain_axis(curve.mean.retain_acc.max() for curve in curves)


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
        line = {"color": style.faint(style.GREY, 0.45), "width": 6, "shape": "hv"}
        traces.insert(0, scatter(best[x], best[y], name="Pareto front", line=line, legendrank=2000, uid="front"))
    shapes = [] if target is None else [style.rule(x=target)]
    title = "Forgetting against retaining (top left is best)"
    return figure(
        title, traces, axis(style.FORGET, range=style.PERCENT), _retain_axis([*curves, *behind]), shapes=shapes
    )


_MEASURES = {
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
    traces = _behind(behind, x, measure, behind_name) + _traces(curves, x, measure, singles, band)
    return figure(title, traces, axis(x.capitalize()) | ({"range": [-0.02 * last, 1.03 * last]} if last else {}), y)


def weight_space(curves: Sequence[Curve], explained: np.ndarray, singles: bool = False) -> Figure:
    traces = _traces(curves, "first", "second", singles, lambda curve: _halo(curve, "first", "second"))
    traces.append(scatter([0], [0], "markers", name="Base", marker={"color": style.GREY, "symbol": "star", "size": 13}))
    x, y = (axis(f"Axis {index + 1} ({share:.1%} of variance)") for index, share in enumerate(explained))
    return figure("Paths through weight space", traces, x, y)
