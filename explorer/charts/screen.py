"""Drawing a chart with plotly. Figures are plain dictionaries: quick to build, and `plotly.graph_objects` takes them.

`web/scripts/chart_grid.js` reads each trace's `meta`: `at` and `head_of` to play it, `links` and `bins` on a click.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from explorer.charts.record import (
    GREY,
    Axis,
    Band,
    Bars,
    Chart,
    Contours,
    HeatMap,
    Line,
    Mark,
    Ranking,
    Tooltip,
    unbroken_stretches,
)
from explorer.wording import escaping

Figure = dict[str, Any]
Trace = dict[str, Any]

BAND_OPACITY = 0.16
_CLEAR, _GRID = "rgba(0,0,0,0)", "rgba(128,128,128,0.18)"
_RULE = {"type": "line", "line": {"color": GREY, "dash": "dashdot", "width": 1.5}}
_LOG_TICKS: dict[str, dict[str, Any]] = {"auto": {"nticks": 6}, "decades": {"dtick": 1}, "1-2-5": {"dtick": "D2"}}


def numbers(values: Iterable[float]) -> list[float | None]:
    """Return numbers as JSON can hold them, to six digits."""
    return [float(f"{value:.6g}") if value is not None and np.isfinite(value) else None for value in values]


def _text(text: str) -> str:
    return escaping.plotly(text).replace("\n", "<br>")


def _uid(name: str) -> str:
    """Plotly puts a trace's id into CSS selectors as it is."""
    return re.sub(r"[^a-zA-Z0-9-]", lambda match: f"_{ord(match[0])}_", name)


def _coordinates(values: Any) -> list[Any]:
    values = list(values)
    return [_text(value) for value in values] if values and isinstance(values[0], str) else numbers(values)


def _rgba(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity:.2f})"


def _tooltip(tooltip: Tooltip | None) -> Trace:
    if tooltip is None:
        return {}
    return {"hovertemplate": tooltip.template} | ({"customdata": list(tooltip.values)} if tooltip.values else {})


def _without_none(trace: Trace) -> Trace:
    return {key: value for key, value in trace.items() if value is not None}


def _line(line: Line) -> Trace:
    look = line.look
    symbols = [look.symbol + "-open" * hollow for hollow in line.hollow]
    marker: dict[str, Any] = {
        "color": look.colour,
        "symbol": symbols or look.symbol,
        "size": look.size,
        "maxdisplayed": line.max_markers,
    }
    if line.arrow:
        marker |= {"symbol": "arrow", "angleref": "previous", "size": [0] * (len(line.x) - 1) + [20], "opacity": 1}
    modes = {"lines": line.joined, "markers": line.markers or line.arrow, "text": line.labels}
    meta = {"at": list(line.steps), "head_of": line.head_of and _uid(line.head_of), "links": list(line.links)}
    trace = {
        "type": "scatter",
        "x": _coordinates(line.x),
        "y": numbers(line.y),
        "mode": "+".join(mode for mode, wanted in modes.items() if wanted),
        "name": _text(line.name),
        "legendgroup": _text(line.name),
        "showlegend": line.in_legend and bool(line.name),
        "legendrank": 2000 if line.legend_last else None,
        "line": {"color": look.colour, "dash": look.dash, "width": look.width},
        "marker": _without_none(marker),
        "opacity": look.opacity,
        "cliponaxis": False,  # or the edge would cut a marker at 100% in half
        "uid": line.id and _uid(line.id),
        "yaxis": f"y{line.row + 1}" if line.row else None,
        "hoverinfo": "skip" if line.inert else None,
        "meta": {key: value for key, value in meta.items() if value} or None,
    }
    if line.errors is not None:
        trace["error_y"] = {"array": numbers(line.errors), "thickness": 1, "color": look.colour}
    if line.labels:
        trace |= {"text": [_text(label) for label in line.labels], "textposition": "bottom center"}
    return _without_none(trace) | _tooltip(line.tooltip)


def _band(band: Band) -> list[Trace]:
    pale = _rgba(band.colour, BAND_OPACITY)
    shared = {"type": "scatter", "mode": "lines", "legendgroup": _text(band.name), "showlegend": False}
    shared |= {"hoverinfo": "skip", "fillcolor": pale}
    if band.steps:  # two edges, which the player can cut short
        shared |= {"x": numbers(band.x), "line": {"width": 0}, "meta": {"at": list(band.steps)}}
        lower = shared | {"y": numbers(band.low), "uid": _uid(f"{band.id}-low"), "fill": "none"}
        return [lower, shared | {"y": numbers(band.high), "uid": _uid(f"{band.id}-high"), "fill": "tonexty"}]
    # A closed shape for each stretch. Its edge is drawn, so that a stretch of one point shows as a bar.
    x, low, high = np.asarray(band.x), np.asarray(band.low), np.asarray(band.high)
    stretches = unbroken_stretches(low)
    outline_x = [value for rows in stretches for value in (*x[rows], *x[rows[::-1]], np.nan)]
    outline_y = [value for rows in stretches for value in (*low[rows], *high[rows[::-1]], np.nan)]
    shape = {"x": numbers(outline_x), "y": numbers(outline_y), "fill": "toself", "line": {"color": pale, "width": 5}}
    return [shared | shape]


def _bars(bars: Bars) -> Trace:
    look, named = bars.look, any(isinstance(x, str) for x in bars.x)
    marker: dict[str, Any] = {"color": _rgba(look.colour, look.opacity)}
    if bars.opacities is not None:
        marker["color"] = [_rgba(look.colour, opacity) for opacity in bars.opacities]
    if look.pattern:
        marker["pattern"] = {"shape": look.pattern, "fillmode": "overlay", "size": 6}
    trace = {
        "type": "bar",
        "x": _coordinates(bars.x) if named else list(map(float, bars.x)),  # six digits might not tell bins apart
        "y": numbers(bars.y),
        "name": _text(bars.name),
        "showlegend": bool(bars.name),
        "marker": marker,
        "yaxis": f"y{bars.row + 1}" if bars.row else "y",
    }
    if not named:
        trace |= {"meta": {"bins": True}, "hoverinfo": "none"}
    if bars.show_values:
        trace |= {"texttemplate": "%{y:.0f}", "textposition": "outside", "cliponaxis": False}
    return trace | _tooltip(bars.tooltip)


def _ranking(ranking: Ranking) -> Trace:
    return {
        "type": "bar",
        "orientation": "h",
        "x": numbers(ranking.x),
        "y": _coordinates(ranking.names),
        "marker": {"color": ranking.look.colour},
        "texttemplate": "%{x:.1f}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }


def _heat_map(heat_map: HeatMap) -> Trace:
    scale = {"zmin": heat_map.limits[0], "zmax": heat_map.limits[1]} if heat_map.limits else {"zmid": 0}
    stops = np.linspace(0, 1, len(heat_map.colours)).tolist()
    return scale | {
        "type": "heatmap",
        "x": _coordinates(heat_map.x),
        "y": _coordinates(heat_map.y),
        "z": [numbers(row) for row in heat_map.values],
        "colorscale": [list(pair) for pair in zip(stops, heat_map.colours, strict=True)],
        "showscale": False,
        "texttemplate": "%{z:.0f}",
        "textfont": {"color": "black"},
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "%{z:.1f}<extra></extra>",
        "hoverongaps": False,
        "meta": {"links": heat_map.links},
    }


def _contours(contours: Contours) -> Trace:
    return {
        "type": "contour",
        "x": numbers(contours.x),
        "y": numbers(contours.y),
        "z": [numbers(row) for row in contours.values],
        "ncontours": 10,
        "contours": {"coloring": "none"},
        "line": {"color": _rgba(contours.look.colour, contours.look.opacity), "dash": contours.look.dash},
        "name": _text(contours.name),
        "hoverinfo": "skip",
    }


def _traces(mark: Mark) -> list[Trace]:
    match mark:
        case Line():
            return [_line(mark)]
        case Band():
            return _band(mark)
        case Bars():
            return [_bars(mark)]
        case Ranking():
            return [_ranking(mark)]
        case HeatMap():
            return [_heat_map(mark)]
        case Contours():
            return [_contours(mark)]


def _axis(axis: Axis) -> dict[str, Any]:
    layout = {
        "title": {"text": _text(axis.title), "standoff": 6, "font": {"size": 13}},
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "e",
        "minorloglabels": "complete",  # or 0.03 would read as 3
        "range": axis.limits and list(axis.limits),
        "autorangeoptions": axis.includes and {"include": list(axis.includes)},
    }
    if axis.log:
        layout |= {"type": "log"} | _LOG_TICKS[axis.log_ticks]
    if axis.ticks:
        layout |= {"tickvals": list(axis.ticks), "ticktext": [_text(label) for label in axis.ticks.values()]}
    return _without_none(layout)


def _stacked_rows(chart: Chart) -> dict[str, Any]:
    """Return the layout that gives each row a y axis of its own, with the row's label."""
    layout: dict[str, Any] = {"annotations": []}
    for row, label in enumerate(chart.rows):
        top, bottom = 1 - row / len(chart.rows), 1 - (row + 0.94) / len(chart.rows)
        bare = {"showticklabels": False, "showgrid": False, "fixedrange": True, "domain": [bottom, top]}
        layout[f"yaxis{row + 1}" if row else "yaxis"] = _axis(chart.y) | bare
        place = {"x": 0, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "top"}
        layout["annotations"].append(place | {"text": _text(label), "showarrow": False, "borderpad": 0})
    return layout


def figure(chart: Chart) -> Figure:
    """The title stays plain text, since the app sets it outside the plot."""
    x, y, categories = _axis(chart.x), _axis(chart.y), chart.categories
    if categories:
        x |= {"type": "category", "categoryarray": _coordinates(categories)}
    if any(isinstance(mark, Ranking | HeatMap) for mark in chart.marks):
        x, y = x | {"showgrid": False}, y | {"type": "category", "showgrid": False, "autorange": "reversed"}
    if chart.square:
        fixed = {"showgrid": False, "constrain": "domain"}
        x, y = x | fixed, y | fixed | {"scaleanchor": "x"}
    traces = [trace for mark in chart.marks for trace in _traces(mark)]
    layout = {
        "title": {"text": chart.title},
        "xaxis": x,
        "yaxis": y,
        "height": chart.height,
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "font": {"size": 12},
        "showlegend": any(trace.get("showlegend") for trace in traces),
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "bgcolor": _CLEAR,
            "traceorder": "normal",
        },
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "shapes": [
            *(_RULE | {"x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper"} for at in chart.vertical_rules),
            *(_RULE | {"y0": at, "y1": at, "x0": 0, "x1": 1, "xref": "paper"} for at in chart.horizontal_rules),
        ],
    }
    if not categories:
        layout |= {"barmode": "overlay", "bargap": 0.05}
    if chart.rows:
        layout |= _stacked_rows(chart) | {"xaxis": x | {"anchor": "free", "position": 0}}
    return {"data": traces, "layout": layout}


def titled_figure(chart: Chart) -> Figure:
    """Return a figure with room for its title, for use away from the app."""
    drawn = figure(chart)
    heading = {"text": _text(chart.title), "y": 0.97, "yanchor": "top"}
    drawn["layout"] |= {"title": heading, "height": chart.height + 110}
    drawn["layout"]["margin"]["t"] = 80
    return drawn
