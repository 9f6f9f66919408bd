"""What a chart shows, as plain data. Its text is plain text: each renderer escapes it in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

GREY = "#8A8F98"
Numbers: TypeAlias = Sequence[float] | np.ndarray | pd.Series


@dataclass(frozen=True)
class Look:
    colour: str = GREY
    dash: str = "solid"  # or dot, dash, longdash, dashdot
    symbol: str = "circle"
    pattern: str = ""  # the hatching of bars: one of / \ x + | - .
    width: float = 2.5  # of a line, in pixels
    size: float = 7  # of a marker
    opacity: float = 1


@dataclass(frozen=True)
class Tooltip:
    """What hovering over a point shows on screen. In the template, %{customdata} is the point's entry of `values`."""

    template: str
    values: Sequence[object] = ()


@dataclass(frozen=True)
class Line:
    """Points that are joined by a line, drawn as markers, or both."""

    x: Numbers | Sequence[str]
    y: Numbers
    look: Look
    name: str = ""
    in_legend: bool = True
    legend_last: bool = False
    joined: bool = True
    markers: bool = False
    max_markers: int | None = None
    hollow: Sequence[bool] = ()  # for each marker
    errors: Numbers | None = None  # half the length of each error bar
    labels: Sequence[str] = ()  # under each point
    arrow: bool = False  # at its end
    row: int = 0  # among the chart's `rows`
    # The rest matters on screen only.
    id: str | None = None  # keeps its zoom and legend state while its data changes
    tooltip: Tooltip | None = None
    inert: bool = False  # hovering over it shows nothing
    steps: Sequence[int] = ()  # of each point, for the player
    head_of: str | None = None  # the id of the line whose end it marks while that is played
    links: Sequence[str] = ()  # where a click on each point leads


dots = partial(Line, joined=False, markers=True)


@dataclass(frozen=True)
class Band:
    """The range between two curves. It has a gap wherever they are NaN."""

    x: Numbers
    low: Numbers
    high: Numbers
    colour: str
    name: str  # of the line that it belongs to
    id: str | None = None
    steps: Sequence[int] = ()


@dataclass(frozen=True)
class Bars:
    """Bars over names stand side by side. Over numbers they are a histogram's, and lie on top of each other."""

    x: Numbers | Sequence[str]
    y: Numbers
    look: Look
    name: str = ""
    opacities: Numbers | None = None  # for each bar
    show_values: bool = False
    row: int = 0  # among the chart's `rows`
    tooltip: Tooltip | None = None


@dataclass(frozen=True)
class Ranking:
    """A level bar for each name, the first at the top. Long names fit beside them at any width."""

    names: Sequence[str]
    x: Numbers
    look: Look

    @property
    def lines_needed(self) -> int:
        """The lines of text that its height must hold. Every bar is as high as the longest name."""
        return len(self.names) * max((1 + name.count("\n") for name in self.names), default=0)


@dataclass(frozen=True)
class HeatMap:
    x: Sequence[str]
    y: Sequence[str]
    values: np.ndarray
    colours: Sequence[str]  # evenly spaced, from the lowest value to the highest
    limits: tuple[float, float] | None  # None centres the scale on 0
    links: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Contours:
    x: Numbers
    y: Numbers
    values: np.ndarray
    look: Look
    name: str


Mark = Line | Band | Bars | Ranking | HeatMap | Contours


@dataclass(frozen=True)
class Axis:
    title: str = ""
    limits: tuple[float, float] | None = None
    includes: tuple[float, float] | None = None  # it spans at least these, and whatever is drawn
    log: bool = False
    log_ticks: str = "auto"  # or "decades", or "1-2-5"
    ticks: Mapping[float, str] = field(default_factory=dict)  # if not the usual ones
    categories: Sequence[str] = ()  # in their order, where some marks lack some of them


@dataclass(frozen=True)
class Chart:
    title: str
    marks: Sequence[Mark]
    x: Axis
    y: Axis
    vertical_rules: Sequence[float] = ()
    horizontal_rules: Sequence[float] = ()
    rows: Sequence[str] = ()  # the labels of panels that are stacked over one x axis
    square: bool = False  # a unit is as long on both axes
    height: int = 310  # on screen, in pixels

    @property
    def categories(self) -> list[str]:
        """The names along the x axis, if it has names."""
        drawn = (x for mark in self.marks for x in mark.x if isinstance(x, str))
        return list(dict.fromkeys([*self.x.categories, *drawn]))


def unbroken_stretches(values: Numbers) -> list[np.ndarray]:
    """Return the positions of each run of values that has no NaN."""
    finite = np.flatnonzero(np.isfinite(np.asarray(values, float)))
    return [stretch for stretch in np.split(finite, np.flatnonzero(np.diff(finite) > 1) + 1) if len(stretch)]
