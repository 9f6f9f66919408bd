"""Retain against forget accuracy over each order's rates, and the trials that find those rates."""

from collections.abc import Sequence
from statistics import mean

import numpy as np

from explorer.analysis import matched_forgetting
from explorer.charts import style
from explorer.charts.style import Figure, Trace, axis, figure, scatter
from explorer.reports import Search
from explorer.spec import catalog
from explorer.spec.orders import ORDERS

FORGET_TRAIN = "Final forget-train accuracy (%)"


def _traces(curve: matched_forgetting.Curve, levels: Sequence[float]) -> list[Trace]:
    look = style.ordering(curve.order)
    quiet = {"legendgroup": look["name"], "showlegend": False}
    seeds = [[each.retain for each in curve.at(level).values()] for level in levels]
    low, middle, high = (np.array([how(each) if each else np.nan for each in seeds]) for how in (min, mean, max))
    # The band is a closed shape for each unbroken stretch. Its edge is drawn, so that a lone level shows as a bar.
    stretches = [
        [row for row in rows if seeds[row]]
        for rows in np.split(np.arange(len(levels)), np.flatnonzero(np.isnan(middle)))
    ]
    outline = [
        corner
        for rows in filter(None, stretches)
        for corner in [
            *((levels[r], low[r]) for r in rows),
            *((levels[r], high[r]) for r in rows[::-1]),
            (np.nan, np.nan),
        ]
    ]
    pale = style.faint(ORDERS[curve.order].colour, 0.16)
    band = scatter((x for x, _ in outline), (y for _, y in outline), fill="toself", fillcolor=pale, hoverinfo="skip")
    counts = {"customdata": list(map(len, seeds)), "hovertemplate": "%{y:.1f} at %{x} (seeds: %{customdata})"}
    ends = list(map(matched_forgetting.endpoint, curve.runs))
    dots = scatter((each.forget for each in ends), (each.retain for each in ends), "markers", **look)
    about = [f"rate {catalog.format_exact(run.spec.lr)}, seed {run.spec.seed}" for run in curve.runs]
    return [
        band | quiet | {"line": {"color": pale, "width": 5}},
        scatter(levels, middle, **look, uid=curve.order) | counts | quiet,
        dots
        | {
            "marker": look["marker"] | {"size": 9},
            "cliponaxis": False,
            "customdata": about,
            "hovertemplate": "%{customdata}: %{x:.1f}, %{y:.1f}",
        },
    ]


def curves(drawn: Sequence[matched_forgetting.Curve], level: float) -> Figure:
    traces = [trace for curve in drawn for trace in _traces(curve, sorted({*matched_forgetting.LEVELS, level}))]
    retained = [matched_forgetting.endpoint(run).retain for curve in drawn for run in curve.runs]
    x, y = axis(FORGET_TRAIN, range=style.PERCENT), style.retain_axis(retained, "Retain-test accuracy (%)")
    title = "What each order retains at equal forgetting"
    return figure(title, traces, x, y, shapes=[style.rule(x=level)], showlegend=True, height=340)


def trials(searches: Sequence[Search]) -> Figure:
    """A log axis has no place for rate 0, so that trial is drawn as a level."""
    traces: list[Trace] = []
    rates = [trial.lr for search in searches for trial in search.trials if trial.lr] or [1e-6, 1e-3]
    for search in searches:
        look, still = style.ordering(search.order), search.trials[0].forget_acc or 0
        tried = [trial for trial in search.trials if trial.lr]
        hollow = look["marker"]["symbol"] + "-open"
        symbols = [hollow if trial.forget_acc is None else look["marker"]["symbol"] for trial in tried]
        level = scatter([min(rates) / 1.5, max(rates) * 1.5], [still, still], **look, opacity=0.5)
        first = all(trace["name"] != look["name"] for trace in traces)
        traces.append(level | {"showlegend": first, "hovertemplate": "rate 0: %{y:.1f}"})
        dots = scatter((t.lr for t in tried), (t.forget_acc or 0 for t in tried), "markers", **look, showlegend=False)
        traces.append(dots | {"marker": look["marker"] | {"symbol": symbols, "size": 10}})
    x, y = axis("Learning rate", type="log", dtick="D2"), axis(FORGET_TRAIN, range=style.PERCENT)
    title = "The rates that were tried (lines: rate 0; hollow: overshot)"
    return figure(title, traces, x, y, shapes=[style.rule(y=searches[0].target)], showlegend=True)
