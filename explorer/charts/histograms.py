"""Histograms of proxy scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.analysis import scores as analysis
from explorer.analysis.scores import Histogram
from explorer.analysis.series import Series
from explorer.charts import style
from explorer.charts.style import Figure, Trace, axis, figure, scatter
from explorer.records import Scores, Visit
from explorer.spec import catalog
from explorer.spec.orders import ORDERS
from explorer.wording import escaping


def _bars(bins: Histogram, heights: np.ndarray, marker: dict[str, Any], **more: Any) -> Trace:
    centres = (bins.edges[1:] / 2 + bins.edges[:-1] / 2).tolist()
    hover = {"hovertemplate": "%{y} samples<extra></extra>", "showlegend": False, "meta": {"bins": True}}
    return {"type": "bar", "x": centres, "y": style.numbers(heights), "marker": marker} | hover | more


def _score_axis(scores: Scores, bins: Histogram) -> dict[str, Any]:
    ticks = {}
    if bins.logarithmic:
        powers = range(int(np.ceil(bins.edges[0])), int(np.floor(bins.edges[-1])) + 1, 1 + int(np.ptp(bins.edges)) // 6)
        ticks = {"tickvals": list(powers), "ticktext": [f"10<sup>{power}</sup>" for power in powers]}
    return axis(f"{catalog.label('proxy', scores.proxy)} (easy → hard)", **ticks)


def plain(scores: Scores) -> Figure:
    bins = analysis.histogram(scores)
    traces = [_bars(bins, bins.count(), {"color": style.GREY})]
    return figure(
        catalog.label("proxy", scores.proxy),
        traces,
        _score_axis(scores, bins),
        axis("Samples"),
        bargap=0.05,
        height=260,
    )


def by_ordering(series: Sequence[Series], scores: Scores, visits: Sequence[Visit], remembered: bool) -> Figure:
    """A row for each ordering, in its latest seed: what it has consumed, or what its statistics remember."""
    bins, traces, rows, labels = analysis.histogram(scores), [], {}, []
    counts = bins.count()
    for index, each in enumerate(series):
        run, colour, y = each.runs[-1], ORDERS[each.order].colour, f"y{index + 1}" if index else "y"
        if remembered:
            shares = bins.count(analysis.statistics_share(run, scores, visits))
            weight = shares / counts.clip(1)
            shades = [style.faint(colour, opacity) for opacity in weight / (weight.max() or 1)]
            hover = {
                "customdata": style.numbers(shares),
                "hovertemplate": "%{y} samples, %{customdata:.1%} of the statistics<extra></extra>",
            }
            front = _bars(bins, counts, {"color": shades}, **hover)
        else:
            front = _bars(bins, bins.count(analysis.consumed(run, scores, visits)), {"color": colour})
        back = _bars(bins, counts, {"color": style.faint(style.GREY, 0.22)}, hoverinfo="none", hovertemplate=None)
        traces += [back | {"yaxis": y}, front | {"yaxis": y}]
        top, bottom = 1 - index / len(series), 1 - (index + 0.94) / len(series)
        span = {"domain": [bottom, top], "range": [0, 1.35 * float(counts.max())]}
        rows[y.replace("y", "yaxis")] = axis(showticklabels=False, showgrid=False, fixedrange=True) | span
        labels.append({"text": escaping.plotly(each.label), "x": 0, "y": top, "xanchor": "left", "yanchor": "top"})
    title = "Scores, shaded by their share in the statistics" if remembered else "Scores consumed in this epoch"
    notes = [label | {"xref": "paper", "yref": "paper", "showarrow": False, "borderpad": 0} for label in labels]
    x = _score_axis(scores, bins) | {"anchor": "free", "position": 0}
    layout = {"barmode": "overlay", "bargap": 0.05, "annotations": notes, "height": max(310, 80 * len(series))}
    return figure(title, traces, x, rows.pop("yaxis", axis()), **rows, **layout)


def against(x: Sequence[float], y: Sequence[float], proxies: tuple[str, str]) -> Figure:
    """Two scores of each sample."""
    names = [catalog.label("proxy", proxy) for proxy in proxies]
    stride = 1 + len(x) // 1500
    dots = scatter(
        x[::stride], y[::stride], "markers", marker={"color": style.faint(style.PURPLE, 0.7), "size": 5}, name=""
    )
    x_axis, y_axis = (
        axis(name, type="log" if min(v) >= 0 else "linear", nticks=6) for name, v in zip(names, (x, y), strict=True)
    )
    return figure(
        f"{names[1]} against {names[0]}" + (f" (1 sample in {stride})" if stride > 1 else ""),
        [dots],
        x_axis,
        y_axis,
    )
