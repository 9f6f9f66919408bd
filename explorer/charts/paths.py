"""Trajectories: over time, on the plane of forgetting against retaining, and through weight space."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from explorer.analysis.trajectories import Curve, pareto
from explorer.charts import style
from explorer.charts.record import Axis, Band, Chart, Line, Look, Mark, Tooltip, dots
from explorer.pieces.task_kinds import IMAGES, TaskKind
from explorer.spec.settings import MAX_POINTS


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep every first, second, fourth … row and the last, so that a line which grows keeps its earlier points."""
    stride = 2 ** max(0, (len(rows) - 2) // MAX_POINTS).bit_length()
    return rows if stride == 1 else rows.iloc[[*range(0, len(rows) - 1, stride), -1]]


def _column(rows: pd.DataFrame, name: str) -> list[float]:
    return (rows.index if name == "step" else rows[name]).tolist()


def _path(rows: pd.DataFrame, x: str, y: str, look: Look, name: str, about: str = "") -> Line:
    """Return a line through rows that are indexed by step. It is not in the legend."""
    rows = _thinned(rows)
    steps = rows.index.tolist()
    tooltip = Tooltip(about + "step %{customdata}: %{x:.4~g}, %{y:.4~g}", steps)
    return Line(_column(rows, x), _column(rows, y), look, name, in_legend=False, tooltip=tooltip, steps=steps)


def _curve_marks(
    curve: Curve, x: str, y: str, each_seed: bool, spread: Callable[[Curve, str, str], Sequence[Line | Band]]
) -> list[Mark]:
    """Return a series' mean with a marker at its end, the seeds that are drawn alone, and their `spread`."""
    series, look = curve.series, style.series_look(curve.series)
    key, several_bases = f"{series.order}-{series.variant}", len({seeds.base_seed for seeds in curve.draws}) > 1
    about = [
        f"seed {seeds.seed}" + (f" on original model {seeds.base_seed}, " if several_bases else ", ")
        for seeds in curve.draws
    ]
    about_mean = about[0] if len(curve.averaged) == 1 else f"mean of {len(curve.averaged)} seeds, "
    mean = _path(curve.mean, x, y, look, series.label, about_mean)
    end = _path(curve.mean[-1:], x, y, replace(look, size=13), series.label, about_mean)

    seeds = list(zip([*curve.averaged, *curve.apart], about, strict=True))
    thin, alone = replace(look, width=1.2, opacity=0.7), seeds if each_seed else seeds[len(curve.averaged) :]
    extras: list[Line | Band] = [_path(rows, x, y, thin, series.label, which) for rows, which in alone]
    if len(curve.averaged) > 1:
        extras += spread(curve, x, y)
    return [
        replace(mean, id=key, in_legend=True, markers=series.variant > 0, max_markers=10),
        replace(end, id=f"{key}-head", joined=False, markers=True, steps=(), head_of=key),
        *(replace(mark, id=f"{key}-{index}") for index, mark in enumerate(extras)),
    ]


def _band(curve: Curve, x: str, y: str) -> list[Band]:
    low, high, colour = _thinned(curve.low), _thinned(curve.high), style.series_look(curve.series).colour
    return [Band(_column(low, x), low[y], high[y], colour, curve.series.label, steps=low.index.tolist())]


def _halo(curve: Curve, x: str, y: str) -> list[Line]:
    """Return the spread of a series on a plane.

    On a plane a path doubles back, so its spread is each seed's own path, wide and pale.
    """
    look = Look(style.series_look(curve.series).colour, width=9, opacity=0.3 / len(curve.averaged))
    return [replace(_path(rows, x, y, look, curve.series.label), tooltip=None, inert=True) for rows in curve.averaged]


def _background(curves: Sequence[Curve], x: str, y: str, name: str) -> list[Mark]:
    """Return other runs, drawn faintly under one legend entry."""
    marks: list[Mark] = []
    for index, curve in enumerate(curves):
        faint = _path(curve.mean, x, y, replace(style.series_look(curve.series), width=2, opacity=0.45), name)
        marks.append(replace(faint, id=f"behind-{index}", in_legend=index == 0, legend_last=True))
    return marks


def _task(curves: Sequence[Curve], given: TaskKind | None) -> TaskKind:
    return given or (curves[0].series.runs[0].spec.task if curves else IMAGES)


def _retain_axis(curves: Sequence[Curve], task: TaskKind) -> Axis:
    return style.retain_axis((curve.mean.retain_acc.max() for curve in curves), task.words.retain)


def _unseen_levels(curves: Sequence[Curve]) -> list[float]:
    """Return the accuracy on unseen images for each series that forgets samples, which is what they should reach."""
    by_series = ([run.aim for run in curve.series.runs if run.aim is not None] for curve in curves)
    return sorted({round(float(np.mean(aims)), 1) for aims in by_series if aims})


def _forgets_samples(curves: Sequence[Curve]) -> bool:
    runs = (curve.series.runs[0] for curve in curves)
    return any(run.spec.task.has_test_split and not run.sizes.forget_test for run in runs)


def plane(
    curves: Sequence[Curve],
    singles: bool = False,
    front: bool = False,
    behind: Sequence[Curve] = (),
    behind_name: str = "",
    target: float | None = None,
    task: TaskKind | None = None,
) -> Chart:
    """Plot retain against forget accuracy. With `front`, the Pareto front is ringed."""
    x, y = "forget_acc", "retain_acc"
    marks = _background(behind, x, y, behind_name)
    marks += [mark for curve in curves for mark in _curve_marks(curve, x, y, singles, _halo)]
    if front and curves:
        best = pareto(pd.concat([rows for curve in curves for rows in (*curve.averaged, *curve.apart)]))
        rings = dots(best[x], best[y], Look(size=11), "Pareto front", id="front")
        marks.insert(0, replace(rings, hollow=[True] * len(best), legend_last=True))
    levels = _unseen_levels([*curves, *behind])
    of_samples = "best: high, on the line" if levels and target is None else "of samples"
    best_place = of_samples if _forgets_samples([*curves, *behind]) else "top left is best"
    task = _task([*curves, *behind], task)
    axes = style.percent_axis(task.words.forget), _retain_axis([*curves, *behind], task)
    rules = levels if target is None else [target]
    return Chart(f"Forgetting against retaining ({best_place})", marks, *axes, vertical_rules=rules)


def _sides(curves: Sequence[Curve], task: TaskKind) -> tuple[str, str]:
    """Return what the forget and the retain side of a trajectory are measured on."""
    if not task.has_test_split:
        return f"forget {task.words.items}", f"retain {task.words.items}"
    if _forgets_samples(curves):
        return "forgotten samples", "test split"
    are_several = any(curve.series.runs[0].spec.forget for curve in curves)
    return "forgotten classes" if are_several else "forgotten class", "other classes"


_MEASURES = {
    "accuracy": ("", Axis("Accuracy (%)", style.PERCENT)),
    "forget_acc": ("{measure_of} the {forget}{line}", Axis()),
    "retain_acc": ("{measure_of} the {retain}", Axis()),
    "forget_loss": ("Loss on the {forget}", Axis("Forget loss")),
    "retain_loss": ("Loss on the {retain}", Axis("Retain loss")),
    "loss": ("Loss of each batch", Axis("Batch loss", log=True)),
    "grad_norm": ("Gradient norm of each batch", Axis("Gradient norm", log=True)),
    "drift": ("Distance from the original model's weights", Axis("‖θ − θ₀‖")),
}


def over_time(
    curves: Sequence[Curve],
    measure: str,
    x: str = "step",
    singles: bool = False,
    last: float | None = None,
    behind: Sequence[Curve] = (),
    behind_name: str = "",
    task: TaskKind | None = None,
) -> Chart:
    """Plot a measure by step or by epoch, with the range over seeds as a band."""
    every = [*curves, *behind]
    (title, y_axis), task, levels = _MEASURES[measure], _task(every, task), _unseen_levels(every)
    if measure in ("forget_acc", "retain_acc"):
        y_axis = style.percent_axis(task.words.forget) if measure == "forget_acc" else _retain_axis(every, task)
    (forget, retain), line = _sides(every, task), " (line: unseen ones)" if levels else ""
    title = title.format(measure_of=task.words.measure_of.capitalize(), forget=forget, retain=retain, line=line)
    marks = _background(behind, x, measure, behind_name)
    marks += [mark for curve in curves for mark in _curve_marks(curve, x, measure, singles, _band)]
    x_axis = Axis(x.capitalize(), (-0.02 * last, 1.03 * last) if last else None)
    return Chart(title, marks, x_axis, y_axis, horizontal_rules=levels if measure == "forget_acc" else ())


def class_accuracy(curves: Sequence[Curve], label: int, request_boundaries: Sequence[int]) -> Chart:
    """Plot one of several forgotten classes, with a line where each further request begins."""
    run = curves[0].series.runs[0]
    title = f"Forgetting {run.forget_name}: accuracy on {run.classes[label]}"
    return replace(over_time(curves, "accuracy"), title=title, vertical_rules=request_boundaries, height=260)


def weight_space(curves: Sequence[Curve], explained: np.ndarray, singles: bool = False) -> Chart:
    marks = [mark for curve in curves for mark in _curve_marks(curve, "first", "second", singles, _halo)]
    marks.append(dots([0], [0], Look(symbol="star", size=13), "Original model"))
    x, y = (Axis(f"Axis {number} ({share:.1%} of variance)") for number, share in enumerate(explained, 1))
    return Chart("Paths through weight space", marks, x, y)
