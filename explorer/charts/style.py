"""What all charts share. Each order keeps one colour, one line style and one marker."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from explorer.analysis.series import Series
from explorer.charts.record import Axis, Look
from explorer.pieces.order import ORDERS

PURPLE, GOLD, SKY_BLUE = "#CC79A7", "#E69F00", "#56B4E9"
PERCENT = (-3, 103)
_SYMBOLS = ("square", "diamond", "x", "star", "cross", "pentagon", "hourglass", "bowtie")
_PATTERNS = "x\\+|-"
_DASHES = ("solid", "longdash", "dashdot")
_OWN_COLOURS = ("#4F46E5", "#C026D3", "#DB2777", "#64748B", "#65A30D", "#0E7490", "#9333EA")
_CLASS_COLOURS = ("#AA4499", "#999933", "#6A5ACD", "#CC6677", "#44AA99", "#B8860B", "#88CCEE")  # after Paul Tol's


def order_look(name: str) -> Look:
    """Return an order's own look or else one that its label draws, so that it is the same on every page."""
    if look := ORDERS[name].look:
        return Look(*look)
    draws = zip(
        (_OWN_COLOURS, _DASHES, _SYMBOLS, _PATTERNS), hashlib.sha256(ORDERS[name].label.encode()).digest(), strict=False
    )
    colour, dash, symbol, pattern = (choices[draw % len(choices)] for choices, draw in draws)
    return Look(colour, dash, symbol, pattern, width=3)


def series_look(series: Series) -> Look:
    """Return a series' look. Further series of one order differ in their marker and hatching."""
    look, further = order_look(series.order), series.variant - 1
    if further < 0:
        return look
    return replace(look, symbol=_SYMBOLS[further % len(_SYMBOLS)], pattern=_PATTERNS[further % len(_PATTERNS)])


def class_look(rank: int) -> Look:
    """Return a look for a class, in a colour that no order has."""
    return Look(_CLASS_COLOURS[rank % len(_CLASS_COLOURS)], symbol=_SYMBOLS[rank % len(_SYMBOLS)], width=2)


def percent_axis(measure: str, limits: tuple[float, float] | None = PERCENT) -> Axis:
    return Axis(f"{measure.capitalize()} (%)", limits)


def retain_axis(values: Iterable[float], measure: str) -> Axis:
    """Return an axis that spans at least four points, or one test image more or less would look like a cliff."""
    top = max((float(value) for value in values if np.isfinite(value)), default=None)
    return percent_axis(measure) if top is None else replace(percent_axis(measure, None), includes=(top - 4, top))
