"""The paper's equations against measurements."""

import numpy as np
import pandas as pd

from explorer.analysis.theory import Toy
from explorer.charts import style
from explorer.charts.record import Axis, Chart, Contours, Line, Look, Mark, dots

_MEASURED, _PREDICTED = Look(style.PURPLE, size=9), Look(style.SKY_BLUE)
_DASHED, _DOTTED = Look(style.GOLD, "dash", width=2), Look(dash="dot", width=2)
_STEP_SIZE = Axis("Step size η", log=True, log_ticks="decades")


def _through(points: np.ndarray, look: Look, name: str, markers: bool = False, arrow: bool = False) -> Line:
    return Line(points[:, 0], points[:, 1], look, name, markers=markers, arrow=arrow)


def _toy_paths(toy: Toy) -> list[Mark]:
    start = toy.paths[1][-1]
    return [
        _through(toy.paths[0], Look(style.PURPLE, width=3, size=9), "i then j", markers=True),
        _through(toy.paths[1], Look(style.GOLD, "dash", "square", width=3, size=9), "j then i", markers=True),
        _through(np.array([start, start + toy.measured]), Look(width=9, opacity=0.6), "Real gap"),
        _through(np.array([start, start + toy.predicted]), _PREDICTED, "Predicted gap", arrow=True),
    ]


def _square_chart(title: str, marks: list[Mark], centre: np.ndarray, half_width: float) -> Chart:
    x, y = ((float(value - half_width), float(value + half_width)) for value in centre)
    return Chart(title, marks, Axis("θ₁", x), Axis("θ₂", y), square=True, height=400)


def toy_landscape(toy: Toy) -> Chart:
    half_width = max(0.9, 1.15 * float(np.abs(toy.paths).max()))
    ticks = np.linspace(-half_width, half_width, 50)
    grid = np.stack(np.meshgrid(ticks, ticks), -1)
    marks: list[Mark] = [
        Contours(ticks, ticks, np.sqrt(loss.value(grid)), Look(dash=dash, opacity=0.5), f"Loss {name}")
        for loss, name, dash in zip(toy.losses, "ij", ("solid", "dot"), strict=True)
    ]
    minima, labels = np.array([loss.minimum for loss in toy.losses]), ["minimum of i", "minimum of j"]
    marks.append(dots(minima[:, 0], minima[:, 1], Look(symbol="x"), labels=labels))
    return _square_chart("Two steps uphill, in either order", marks + _toy_paths(toy), np.zeros(2), half_width)


def toy_gap(toy: Toy) -> Chart:
    half_width = 1.1 * max(toy.gap, float(np.linalg.norm(toy.predicted)), 1e-6)
    return _square_chart("Close-up of the two ends", _toy_paths(toy), toy.paths[1][-1] + toy.measured / 2, half_width)


def gap(rows: pd.DataFrame, title: str, equation: int, bound: float | None = None) -> Chart:
    lines = [
        Line(rows.eta, rows.predicted, _PREDICTED, f"Predicted by equation {equation}"),
        dots(rows.eta, rows.measured, _MEASURED, "Measured"),
        Line(rows.eta, rows.error, _DOTTED, "Their difference"),
    ]
    if bound is not None:
        lines.append(Line(rows.eta, bound * rows.eta**2, _DASHED, "Equation 10's bound"))
    return Chart(title, lines, _STEP_SIZE, Axis("Length of the gap", log=True), height=350)


def cosine(rows: pd.DataFrame) -> Chart:
    line, y = Line(rows.eta, rows.cosine, _MEASURED, markers=True), Axis("Cosine", (-1.05, 1.05))
    return Chart("Does the prediction point the right way?", [line], _STEP_SIZE, y, height=350)


def retain_rise(rows: pd.DataFrame) -> Chart:
    lines = [
        dots(rows.step, rows.measured, _MEASURED, "Measured"),
        Line(rows.step, rows.second_order, _PREDICTED, "Equation 12"),
        Line(rows.step, rows.first_order, _DASHED, "First-order term"),
        Line(rows.step, rows.first_order + rows.second_order, _DOTTED, "Both terms"),
    ]
    title = "The change in retain loss along a High → Low run"
    return Chart(title, lines, Axis("Step"), Axis("Change in retain loss"), height=350)
