"""The paper's equations against measurements."""

import numpy as np
import pandas as pd

from explorer.analysis.theory import Toy
from explorer.charts import style
from explorer.charts.style import Figure, Trace, axis, figure, scatter

_MEASURED = {"name": "Measured", "marker": {"color": style.PURPLE, "size": 9}}


def _toy_traces(toy: Toy) -> list[Trace]:
    looks = (("i then j", style.PURPLE, "solid", "circle"), ("j then i", style.GOLD, "dash", "square"))
    traces = [
        scatter(
            path[:, 0],
            path[:, 1],
            "lines+markers",
            name=name,
            line={"color": colour, "dash": dash, "width": 3},
            marker={"symbol": symbol, "size": 9},
        )
        for path, (name, colour, dash, symbol) in zip(toy.paths, looks, strict=True)
    ]
    start = toy.paths[1][-1]
    real = np.array([start, start + toy.measured])
    traces.append(
        scatter(real[:, 0], real[:, 1], name="Real gap", line={"color": style.faint(style.GREY, 0.6), "width": 9})
    )
    arrow = {"symbol": "arrow", "angleref": "previous", "size": [0, 20], "color": "#56B4E9", "opacity": 1}
    predicted = np.array([start, start + toy.predicted])
    return [
        *traces,
        scatter(
            predicted[:, 0],
            predicted[:, 1],
            "lines+markers",
            name="Predicted gap",
            line={"color": "#56B4E9", "width": 2.5},
            marker=arrow,
        ),
    ]


def _square(centre: np.ndarray, half: float) -> tuple[dict[str, object], dict[str, object]]:
    x, y = ([float(value - half), float(value + half)] for value in centre)
    fixed = {"showgrid": False, "constrain": "domain"}
    return axis("θ₁", range=x) | fixed, axis("θ₂", range=y, scaleanchor="x") | fixed


def toy_landscape(toy: Toy) -> Figure:
    half = max(0.9, 1.15 * float(np.abs(toy.paths).max()))
    ticks = np.linspace(-half, half, 50)
    grid, traces = np.stack(np.meshgrid(ticks, ticks), -1), []
    for loss, name, dash in zip(toy.losses, "ij", ("solid", "dot"), strict=True):
        levels = {
            "z": [style.numbers(row) for row in np.sqrt(loss.value(grid))],
            "ncontours": 10,
            "contours": {"coloring": "none"},
        }
        look = {
            "line": {"color": style.faint(style.GREY, 0.5), "dash": dash},
            "name": f"Loss {name}",
            "hoverinfo": "skip",
        }
        traces.append({"type": "contour", "x": style.numbers(ticks), "y": style.numbers(ticks)} | levels | look)
    minima = np.array([loss.minimum for loss in toy.losses])
    marks = {"text": ["minimum of i", "minimum of j"], "textposition": "bottom center", "showlegend": False}
    traces.append(
        scatter(minima[:, 0], minima[:, 1], "markers+text", marker={"symbol": "x", "color": style.GREY}, **marks)
    )
    return figure(
        "Two steps uphill, in either order", traces + _toy_traces(toy), *_square(np.zeros(2), half), height=400
    )


def toy_gap(toy: Toy) -> Figure:
    half = 1.1 * max(float(np.linalg.norm(toy.measured)), float(np.linalg.norm(toy.predicted)), 1e-6)
    return figure(
        "Close-up of the two ends",
        _toy_traces(toy),
        *_square(toy.paths[1][-1] + toy.measured / 2, half),
        height=400,
    )


def _rate_axis() -> dict[str, object]:
    return axis("Step size η", type="log", dtick=1)


def gap(rows: pd.DataFrame, title: str, equation: int, bound: float | None = None) -> Figure:
    traces = [
        scatter(
            rows.eta, rows.predicted, name=f"Predicted by equation {equation}", line={"color": "#56B4E9", "width": 2.5}
        ),
        scatter(rows.eta, rows.measured, "markers", **_MEASURED),
        scatter(rows.eta, rows.error, name="Their difference", line={"color": style.GREY, "dash": "dot"}),
    ]
    if bound is not None:
        traces.append(
            scatter(
                rows.eta,
                bound * rows.eta**2,
                name="Equation 10's bound",
                line={"color": style.GOLD, "dash": "dash"},
            )
        )
    return figure(title, traces, _rate_axis(), axis("Length of the gap", type="log"), height=350)


def cosine(rows: pd.DataFrame) -> Figure:
    traces = [scatter(rows.eta, rows.cosine, "lines+markers", **_MEASURED, line={"color": style.PURPLE})]
    return figure(
        "Does the prediction point the right way?",
        traces,
        _rate_axis(),
        axis("Cosine", range=[-1.05, 1.05]),
        height=350,
    )


def retain_rise(rows: pd.DataFrame) -> Figure:
    traces = [
        scatter(rows.step, rows.measured, "markers", **_MEASURED),
        scatter(rows.step, rows.second_order, name="Equation 12", line={"color": "#56B4E9", "width": 2.5}),
        scatter(rows.step, rows.first_order, name="First-order term", line={"color": style.GOLD, "dash": "dash"}),
        scatter(
            rows.step,
            rows.first_order + rows.second_order,
            name="Both terms",
            line={"color": style.GREY, "dash": "dot"},
        ),
    ]
    return figure(
        "The change in retain loss along a High → Low run",
        traces,
        axis("Step"),
        axis("Change in retain loss"),
        height=350,
    )
