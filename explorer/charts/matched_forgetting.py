"""Retain against forget accuracy over each order's learning rates, and the trials that find those rates."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mean

import numpy as np

from explorer.analysis import matched_forgetting
from explorer.charts import style
from explorer.charts.record import Axis, Band, Chart, Line, Mark, Tooltip, dots
from explorer.pieces.task_kinds import Words
from explorer.records.searches import Search
from explorer.spec import catalog


def _curve_marks(curve: matched_forgetting.RateCurve, levels: Sequence[float]) -> list[Mark]:
    look, name = style.order_look(curve.order), catalog.label("order", curve.order)
    retained = [[end.retain for end in curve.at(level).values()] for level in levels]
    low, middle, high = ([summary(seeds) if seeds else np.nan for seeds in retained] for summary in (min, mean, max))
    about_means = Tooltip("%{y:.1f} at %{x} (seeds: %{customdata})", [len(seeds) for seeds in retained])
    ends = [matched_forgetting.endpoint(run) for run in curve.runs]
    about_runs = [f"learning rate {catalog.format_exact(run.spec.lr)}, seed {run.spec.seed}" for run in curve.runs]
    tooltip = Tooltip("%{customdata}: %{x:.1f}, %{y:.1f}", about_runs)
    return [
        Band(levels, low, high, look.colour, name),
        Line(levels, middle, look, name, in_legend=False, id=curve.order, tooltip=about_means),
        dots([end.forget for end in ends], [end.retain for end in ends], replace(look, size=9), name, tooltip=tooltip),
    ]


def curves(drawn: Sequence[matched_forgetting.RateCurve], level: float) -> Chart:
    levels = sorted({*matched_forgetting.LEVELS, level})
    marks = [mark for curve in drawn for mark in _curve_marks(curve, levels)]
    retained = [matched_forgetting.endpoint(run).retain for curve in drawn for run in curve.runs]
    words = matched_forgetting.words_of(drawn)
    x, y = style.percent_axis(f"final {words.forget_train}"), style.retain_axis(retained, words.retain_test)
    return Chart("What each order retains at equal forgetting", marks, x, y, [level], height=340)


def trials(searches: Sequence[Search], words: Words) -> Chart:
    """Plot the trials of some searches. A log axis has no place for rate 0, so that trial is drawn as a level."""
    lines: list[Line] = []
    rates = [trial.lr for search in searches for trial in search.trials if trial.lr] or [1e-6, 1e-3]
    width, about_zero = [min(rates) / 1.5, max(rates) * 1.5], Tooltip("learning rate 0: %{y:.1f}")
    for search in searches:
        look, name = style.order_look(search.order), catalog.label("order", search.order)
        is_first = all(line.name != name for line in lines)
        for at_zero in [trial.forget_acc or 0 for trial in search.trials if not trial.lr]:
            lines.append(Line(width, [at_zero, at_zero], replace(look, opacity=0.5), name, False, tooltip=about_zero))
        tried = [trial for trial in search.trials if trial.lr]
        ends, overshot = [trial.forget_acc or 0 for trial in tried], [trial.forget_acc is None for trial in tried]
        lines.append(dots([trial.lr for trial in tried], ends, replace(look, size=10), name, is_first, hollow=overshot))
    title = "The learning rates that were tried (lines: learning rate 0; hollow: overshot)"
    x, y = Axis("Learning rate", log=True, log_ticks="1-2-5"), style.percent_axis(f"final {words.forget_train}")
    return Chart(title, lines, x, y, horizontal_rules=[searches[0].target])
