"""Proxy scores: their histograms, and when each order comes to them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from explorer.analysis import scores as analysis
from explorer.analysis.scores import Histogram
from explorer.analysis.series import Series
from explorer.charts import style
from explorer.charts.record import Axis, Bars, Chart, Look, Tooltip, dots
from explorer.records.keyed import Scores
from explorer.records.trajectories import Visit
from explorer.spec import catalog

MAX_DOTS, MAX_STRIP_DOTS = 1500, 300
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _bars(bins: Histogram, heights: np.ndarray, look: Look, row: int = 0) -> Bars:
    centres = bins.edges[1:] / 2 + bins.edges[:-1] / 2
    return Bars(centres, heights, look, row=row, tooltip=Tooltip("%{y} samples<extra></extra>"))


def _score_axis(scores: Scores, bins: Histogram) -> Axis:
    powers = range(0)
    if bins.logarithmic:
        powers = range(math.ceil(bins.edges[0]), math.floor(bins.edges[-1]) + 1, 1 + int(np.ptp(bins.edges)) // 6)
    title = f"{catalog.label('proxy', scores.proxy)} (easy → hard)"
    return Axis(title, ticks={power: "10" + str(power).translate(_SUPERSCRIPTS) for power in powers})


def plain(scores: Scores) -> Chart:
    bins, title = analysis.histogram(scores), catalog.label("proxy", scores.proxy)
    return Chart(title, [_bars(bins, bins.count(), Look())], _score_axis(scores, bins), Axis("Samples"), height=260)


def by_ordering(series: Sequence[Series], scores: Scores, visits: Sequence[Visit], remembered: bool) -> Chart:
    """Draw a row for each order, in its latest seed: what it has consumed, or what its statistics remember."""
    bins, marks = analysis.histogram(scores), []
    counts = bins.count()
    for row, group in enumerate(series):
        run, look = group.runs[-1], Look(style.order_look(group.order).colour)
        marks.append(replace(_bars(bins, counts, Look(opacity=0.22), row), tooltip=None))
        if remembered:
            shares = bins.count(analysis.statistics_share(run, scores, visits))
            per_sample = shares / counts.clip(1)
            tooltip = Tooltip("%{y} samples, %{customdata:.1%} of the statistics<extra></extra>", shares.tolist())
            shaded = replace(_bars(bins, counts, look, row), opacities=per_sample / (per_sample.max() or 1))
            marks.append(replace(shaded, tooltip=tooltip))
        else:
            marks.append(_bars(bins, bins.count(analysis.consumed(run, scores, visits)), look, row))
    title = "Scores, shaded by their share in the statistics" if remembered else "Scores consumed in this epoch"
    axes = _score_axis(scores, bins), Axis(limits=(0, 1.5 * float(counts.max())))
    return Chart(title, marks, *axes, rows=[shown.label for shown in series], height=max(310, 80 * len(series)))


def by_step(series: Sequence[Series], scores: Scores, visits: Sequence[Visit]) -> Chart:
    """Draw a strip for each order, in its latest seed: each sample's score against the step of its first visit."""
    bins, marks, stride = analysis.histogram(scores), [], 1 + len(scores.values) // MAX_STRIP_DOTS
    for row, group in enumerate(series):
        positions, steps = (values[::stride] for values in analysis.first_visits(group.runs[-1], scores, visits))
        about = [f"sample {scores.samples[position]}, score {scores.values[position]:.3g}" for position in positions]
        look = Look(style.order_look(group.order).colour, size=4)
        tooltip = Tooltip("step %{x}: %{customdata}<extra></extra>", about)
        marks.append(dots(steps, bins.values[positions], look, row=row, tooltip=tooltip))
    low, span = float(bins.edges[0]), float(np.ptp(bins.edges))
    axes = Axis("Step of the first visit"), Axis(limits=(low - 0.05 * span, low + 1.4 * span))
    scale = catalog.label("proxy", scores.proxy) + ", log scale" * bins.logarithmic
    title = f"Difficulty against step (up is harder: {scale}" + (f"; 1 sample in {stride})" if stride > 1 else ")")
    return Chart(title, marks, *axes, rows=[shown.label for shown in series], height=max(310, 80 * len(series)))


def against(x: Sequence[float], y: Sequence[float], proxies: tuple[str, str]) -> Chart:
    """Plot two scores of each sample against each other."""
    x_name, y_name = (catalog.label("proxy", proxy) for proxy in proxies)
    stride = 1 + len(x) // MAX_DOTS
    samples = dots(x[::stride], y[::stride], Look(style.PURPLE, size=5, opacity=0.7))
    title = f"{y_name} against {x_name}" + (f" (1 sample in {stride})" if stride > 1 else "")
    return Chart(title, [samples], Axis(x_name, log=min(x) >= 0), Axis(y_name, log=min(y) >= 0))
