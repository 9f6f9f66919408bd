"""What all charts share. Each ordering keeps one colour, one line style and one marker."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from explorer.analysis.series import Series
from explorer.spec import catalog
from explorer.spec.orders import ORDERS
from explorer.wording import escaping

Figure = dict[str, Any]
Trace = dict[str, Any]

VARIANTS = ("square", "diamond", "x", "star", "cross", "pentagon", "hourglass", "bowtie")
GREY, PURPLE, GOLD = "#8A8F98", "#CC79A7", "#E69F00"
GRID = "rgba(128,128,128,0.18)"
PERCENT = [-3, 103]
FORGET, RETAIN = "Forget accuracy (%)", "Retain accuracy (%)"


def numbers(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]


def faint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity:.2f})"


def ordering(order: str, label: str | None = None, variant: int = 0) -> Trace:
    """The look of an ordering. Further series of the same ordering differ in their marker."""
    name = escaping.plotly(label or catalog.label("order", order))
    symbol = VARIANTS[(variant - 1) % len(VARIANTS)] if variant else ORDERS[order].symbol
    return {
        "name": name,
        "legendgroup": name,
        "line": {"color": ORDERS[order].colour, "dash": ORDERS[order].dash, "width": 2.5},
        "marker": {"color": ORDERS[order].colour, "symbol": symbol, "size": 7},
    }


def series_style(series: Series) -> Trace:
    return ordering(series.order, series.label, series.variant)


def class_style(rank: int) -> Trace:
    """In colours that no order has: Paul Tol's muted ones."""
    colour = ("#AA4499", "#999933", "#6A5ACD", "#CC6677", "#44AA99", "#B8860B", "#88CCEE")[rank % 7]
    marker = {"color": colour, "symbol": VARIANTS[rank % len(VARIANTS)], "size": 7, "maxdisplayed": 8}
    return {"line": {"color": colour, "width": 2}, "marker": marker}


def scatter(x: Iterable[float], y: Iterable[float], mode: str = "lines", **more: Any) -> Trace:
    return {"type": "scatter", "x": numbers(x), "y": numbers(y), "mode": mode} | more


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    label = {"text": title, "standoff": 6, "font": {"size": 13}}
    ticks = {"exponentformat": "e", "minorloglabels": "complete"}  # or 0.03 would read as 3
    return {"title": label, "gridcolor": GRID, "zeroline": False, "automargin": True} | ticks | more


def retain_axis(values: Iterable[float], title: str = RETAIN) -> dict[str, Any]:
    """It spans at least four points, or one test image more or less would look like a cliff."""
    top = max((value for value in values if np.isfinite(value)), default=100)
    return axis(title, autorangeoptions={"include": [float(top) - 4, float(top)]})


def figure(title: str, traces: list[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    clear = "rgba(0,0,0,0)"
    base = {
        "title": {"text": title},
        "xaxis": x,
        "yaxis": y,
        "height": 310,
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "paper_bgcolor": clear,
        "plot_bgcolor": clear,
        "font": {"size": 12},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "bgcolor": clear,
            "traceorder": "normal",
        },
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
    }
    return {"data": traces, "layout": base | layout}


def rule(**at: float) -> dict[str, Any]:
    """A line across the whole chart at x= or y=."""
    ((along, value),) = at.items()
    across = "y" if along == "x" else "x"
    ends = {f"{along}0": value, f"{along}1": value, f"{across}0": 0, f"{across}1": 1, f"{across}ref": "paper"}
    return {"type": "line", "line": {"color": GREY, "dash": "dashdot", "width": 1.5}} | ends


def titled(chart: Figure) -> Figure:
    """For use away from the app, which sets titles outside the chart: the same, with room for its title."""
    title = chart["layout"]["title"] | {"y": 0.97, "yanchor": "top"}
    room = {
        "title": title,
        "margin": chart["layout"]["margin"] | {"t": 80},
        "height": chart["layout"]["height"] + 110,
    }
    return chart | {"layout": chart["layout"] | room}
