"""Drawing a chart with matplotlib, as a PDF file of a column's width."""

import io
import math
import re
import textwrap
import threading
import zipfile
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.charts.record import GREY, Axis, Band, Bars, Chart, Contours, HeatMap, Line, Ranking, unbroken_stretches
from explorer.charts.screen import BAND_OPACITY

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH, HEIGHT = 3.25, 2.3  # inches, without the legend
_SETTINGS: Any = {"font.size": 8, "pdf.fonttype": 42, "hatch.linewidth": 0.4}
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's settings are global, and every visitor has a thread
_POINTS_PER_PIXEL = 0.55
_DASHES: dict[str, Any] = {"solid": "-", "dot": ":", "dash": "--", "dashdot": "-.", "longdash": (0, (7, 2))}
_MARKERS = {"circle": "o", "triangle-up": "^", "triangle-down": "v", "square": "s", "diamond": "D", "x": "X"}
_MARKERS |= {"star": "*", "cross": "P", "pentagon": "p", "hexagon": "h", "hourglass": "<", "bowtie": ">"}


def _text(text: str) -> str:
    return text.replace("$", r"\$")


def _positions(mark: Line | Bars, categories: list[str]) -> np.ndarray:
    return np.array([categories.index(str(x)) for x in mark.x] if categories else mark.x, float)


def _draw_line(axes: "Axes", line: Line, x: np.ndarray) -> "Artist":
    look, y = line.look, np.array(line.y, float)
    style: dict[str, Any] = {"color": look.colour, "alpha": look.opacity, "markersize": _POINTS_PER_PIXEL * look.size}
    style |= {"marker": _MARKERS[look.symbol] if line.markers else "none", "clip_on": not line.markers}
    if line.errors is not None:
        axes.errorbar(x, y, np.array(line.errors, float), fmt="none", ecolor=look.colour, linewidth=0.6)
    for place, label in enumerate(line.labels):
        axes.annotate(_text(label), (x[place], y[place]), (0, -9), textcoords="offset points", ha="center")
    if line.arrow:
        axes.annotate("", (x[-1], y[-1]), (x[-2], y[-2]), arrowprops={"arrowstyle": "->", "color": look.colour})
    if any(line.hollow):
        hollow = np.array(line.hollow)
        (drawn,) = axes.plot(x[hollow], y[hollow], linestyle="none", fillstyle="none", **style)
        if hollow.all():
            return drawn
        x, y = x[~hollow], y[~hollow]
    style |= {"linestyle": _DASHES[look.dash] if line.joined else "none", "linewidth": _POINTS_PER_PIXEL * look.width}
    return axes.plot(x, y, markevery=max(1, len(x) // (line.max_markers or len(x) or 1)), **style)[0]


def _draw_band(axes: "Axes", band: Band) -> None:
    x, low, high = np.asarray(band.x), np.asarray(band.low), np.asarray(band.high)
    for rows in unbroken_stretches(low):
        edge = 2.5 if len(rows) == 1 else 0
        axes.fill_between(x[rows], low[rows], high[rows], color=band.colour, alpha=BAND_OPACITY, linewidth=edge)


def _draw_bars(axes: "Axes", bars: Bars, chart: Chart) -> Any:
    x, look = _positions(bars, chart.categories), bars.look
    if chart.categories:
        groups = [mark for mark in chart.marks if isinstance(mark, Bars)]
        place = next(place for place, group in enumerate(groups) if group is bars)
        width = 0.8 / len(groups)
        x += width * (place - (len(groups) - 1) / 2)
    else:
        width = 0.95 * (x[1] - x[0])
    opacities = [look.opacity] * len(x) if bars.opacities is None else bars.opacities
    colours: list[Any] = [(look.colour, float(opacity)) for opacity in opacities]
    drawn = axes.bar(x, np.array(bars.y, float), width, color=colours, hatch=3 * look.pattern)
    if bars.show_values:
        axes.bar_label(drawn, fmt="%.0f")
    return drawn


def _draw_ranking(axes: "Axes", ranking: Ranking) -> None:
    drawn = axes.barh(range(len(ranking.names)), np.array(ranking.x, float), color=ranking.look.colour)
    axes.bar_label(drawn, fmt="%.1f", padding=2)
    axes.set_yticks(range(len(ranking.names)), [_text(name) for name in ranking.names])
    axes.invert_yaxis()


def _draw_heat_map(axes: "Axes", heat_map: HeatMap) -> None:
    from matplotlib import colors

    values = np.array(heat_map.values, float)
    scale = colors.LinearSegmentedColormap.from_list("", list(heat_map.colours))
    norm = colors.Normalize(*heat_map.limits) if heat_map.limits else colors.CenteredNorm()
    axes.pcolormesh(np.arange(values.shape[1]), np.arange(values.shape[0]), values, cmap=scale, norm=norm)
    for row, column in np.argwhere(np.isfinite(values)):
        axes.text(column, row, f"{values[row, column]:.0f}", ha="center", va="center")
    axes.set_yticks(range(len(values)), [_text(label) for label in heat_map.y])
    axes.invert_yaxis()


def _draw_marks(panels: list["Axes"], chart: Chart) -> dict[str, Any]:
    """Draw every mark, and return what belongs in the legend."""
    legend: dict[str, Any] = {}
    for mark in chart.marks:
        match mark:
            case Line():
                drawn = _draw_line(panels[mark.row], mark, _positions(mark, chart.categories))
                legend |= {mark.name: drawn} if mark.in_legend else {}
            case Bars():
                legend[mark.name] = _draw_bars(panels[mark.row], mark, chart)
            case Ranking():
                _draw_ranking(panels[0], mark)
            case Band():
                _draw_band(panels[0], mark)
            case HeatMap():
                _draw_heat_map(panels[0], mark)
            case Contours():
                dashes = _DASHES[mark.look.dash]
                panels[0].contour(mark.x, mark.y, mark.values, colors=GREY, linewidths=0.4, linestyles=dashes)
    for draw_rule, places in ((panels[0].axvline, chart.vertical_rules), (panels[0].axhline, chart.horizontal_rules)):
        for place in places:
            draw_rule(place, color=GREY, linestyle="-.", linewidth=0.8)
    return {name: drawn for name, drawn in legend.items() if name}


def _set_axis(axes: "Axes", which: str, axis: Axis) -> None:
    settings: dict[str, Any] = {"label": _text(axis.title)}
    if axis.log:
        settings["scale"] = "log"
    elif axis.limits:
        settings["lim"] = axis.limits
    elif axis.includes:
        spanned = [*axis.includes, *(axes.get_xlim() if which == "x" else axes.get_ylim())]
        settings["lim"] = min(spanned), max(spanned)
    if axis.ticks:
        settings |= {"ticks": list(axis.ticks), "ticklabels": [_text(label) for label in axis.ticks.values()]}
    axes.set(**{which + name: value for name, value in settings.items()})


def _add_legend(page: "Figure", entries: dict[str, Any]) -> None:
    """The legend goes above the plot, and the page grows to make room for it."""
    labels = [textwrap.fill(_text(name), 46) for name in entries]
    columns = max(1, min(3, 54 // (6 + max(map(len, labels)))))
    lines = math.ceil(sum(1 + label.count("\n") for label in labels) / columns)
    page.set_figheight(HEIGHT + 0.17 * lines)
    spacing = {"columnspacing": 0.8, "handletextpad": 0.4, "borderaxespad": 0}
    page.legend(list(entries.values()), labels, loc="outside upper center", ncols=columns, frameon=False, **spacing)


def draw(chart: Chart) -> "Figure":
    """It has no title: that is the caption's job."""
    from matplotlib.figure import Figure  # only when one is asked for, since it takes most of a second

    lines_of_names = sum(mark.lines_needed for mark in chart.marks if isinstance(mark, Ranking))
    page = Figure((WIDTH, max(HEIGHT, 0.5 + 0.14 * lines_of_names)), layout="constrained")
    panels = list(page.subplots(len(chart.rows) or 1, sharex=True, squeeze=False).flat)
    legend = _draw_marks(panels, chart)
    for panel in panels:
        _set_axis(panel, "y", chart.y)
        panel.spines[["top", "right"]].set_visible(False)
    for panel, label in zip(panels, chart.rows, strict=False):
        panel.text(0.01, 1, _text(label), transform=panel.transAxes, va="top")
        panel.set_yticks([])
    _set_axis(panels[-1], "x", chart.x)
    if names := chart.categories:
        panels[-1].set_xticks(range(len(names)), [_text(name) for name in names])
    labels = names or [*(chart.x.ticks or {}).values()]
    if len(labels) * max((len(line) for label in labels for line in label.split("\n")), default=0) > 40:
        panels[-1].tick_params("x", labelrotation=90)
    if chart.square:
        panels[0].set_aspect("equal")
    if legend:
        _add_legend(page, legend)
    return page


def pdf(*charts: Chart) -> bytes:
    """Return a file with a page for each chart."""
    import matplotlib
    from matplotlib.backends.backend_pdf import PdfPages

    file, notes = io.BytesIO(), {"Title": charts[0].title, "CreationDate": None}
    with _ONE_AT_A_TIME, matplotlib.rc_context(_SETTINGS), PdfPages(file, metadata=notes) as pages:
        for chart in charts:
            pages.savefig(draw(chart))
    return file.getvalue()


def pdfs(charts: Iterable[Chart]) -> bytes:
    """Return a zip file of the charts, which are named by their titles."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number, chart in enumerate(charts, 1):
            name = re.sub(r"[^a-z0-9]+", "-", chart.title.lower()).strip("-")
            archive.writestr(f"{number}-{name[:60]}.pdf", pdf(chart))
    return file.getvalue()
