"""Figures as PDF files of a column's width. It draws the same descriptions that the browser does."""

import html
import io
import re
import textwrap
import threading
import zipfile
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.charts.style import GREY, Figure, Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH, HEIGHT, POINTS = 3.25, 2.3, 8  # inches, without the legend; and the size of the type
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's settings are global, and every visitor has a thread
_SCALE = 0.55  # points for a pixel
_DASHES = {"dot": ":", "dash": "--", "dashdot": "-.", "longdash": (0, (7, 2))}
_MARKERS = {"circle": "o", "triangle": "^", "triangle-down": "v", "square": "s", "diamond": "D", "x": "X", "star": "*"}
_MARKERS |= {"triangle-up": "^", "cross": "P", "pentagon": "p", "hexagon": "h", "hourglass": "<", "bowtie": ">"}


def _text(markup: object) -> str:
    raised = re.sub(
        r"<sup>(.*?)</sup>", lambda found: found[1].translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")), str(markup)
    )
    return html.unescape(raised.replace("<br>", "\n")).replace("$", r"\$")


def _colour(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_colour, value))
    if not str(value).startswith("rgba"):
        return value
    *channels, opacity = map(float, re.findall(r"[\d.]+", value))
    return (*(each / 255 for each in channels), opacity)


def _scatter(axes: "Axes", trace: Trace, x: np.ndarray, before: Trace) -> Any:
    y, line, marker = np.array(trace["y"], float), trace.get("line", {}), trace.get("marker", {})
    if fill := trace.get("fill"):
        shape = (x, y) if fill == "toself" else (np.r_[x, x[::-1]], np.r_[y, np.array(before["y"], float)[::-1]])
        for piece in np.split(np.transpose(shape), np.flatnonzero(np.isnan(shape[1]))):
            axes.fill(*piece[np.isfinite(piece).all(1)].T, color=_colour(trace["fillcolor"]), linewidth=0)
    if errors := trace.get("error_y"):
        axes.errorbar(x, y, np.array(errors["array"], float), fmt="none", ecolor=errors["color"], linewidth=0.6)
    symbol = str(marker.get("symbol", "circle"))
    return axes.plot(
        x,
        y,
        color=_colour(line.get("color", marker.get("color", GREY))),
        alpha=trace.get("opacity"),
        linewidth=_SCALE * line.get("width", 2),
        linestyle=_DASHES.get(line.get("dash"), "-") if "lines" in trace["mode"] else "none",
        marker=_MARKERS.get(symbol.removesuffix("-open"), "o") if "markers" in trace["mode"] else "none",
        markersize=_SCALE * np.mean(marker.get("size", 6)),
        markevery=max(1, len(x) // marker.get("maxdisplayed", len(x) or 1)),
        fillstyle="none" if symbol.endswith("-open") else "full",
    )[0]


def _heat_map(axes: "Axes", trace: Trace) -> None:
    from matplotlib import colors

    z = np.array(trace["z"], float)
    scale = colors.LinearSegmentedColormap.from_list("", [tuple(stop) for stop in trace["colorscale"]])
    span = colors.CenteredNorm() if "zmid" in trace else colors.Normalize(trace["zmin"], trace["zmax"])
    axes.pcolormesh(np.arange(z.shape[1]), np.arange(z.shape[0]), z, cmap=scale, norm=span)
    for row, column in np.argwhere(np.isfinite(z)):
        axes.text(column, row, f"{z[row, column]:.0f}", ha="center", va="center")
    axes.set_yticks(range(len(z)), list(map(_text, trace["y"])))
    axes.invert_yaxis()


def _draw(axes: "Axes", traces: list[Trace], layout: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Returns what belongs in the legend."""
    legend, bars = {}, [trace for trace in traces if trace["type"] == "bar"]
    for before, trace in zip([{}, *traces], traces, strict=False):
        x = np.array([names.index(each) for each in trace["x"]] if names else trace["x"], float)
        if trace["type"] == "heatmap":
            _heat_map(axes, trace)
            continue
        if trace["type"] == "contour":
            axes.contour(
                x,
                trace["y"],
                trace["z"],
                colors=GREY,
                linewidths=0.4,
                linestyles=_DASHES.get(trace["line"]["dash"], "-"),
            )
            continue
        if trace["type"] == "bar":
            width = 0.8 / len(bars) if names else 0.95 * (x[1] - x[0])
            x += width * (bars.index(trace) - (len(bars) - 1) / 2) if names else 0
            hatch = 3 * trace["marker"].get("pattern", {}).get("shape", "")
            drawn = axes.bar(
                x, np.array(trace["y"], float), width, color=_colour(trace["marker"]["color"]), hatch=hatch
            )
        else:
            drawn = _scatter(axes, trace, x, before)
        if trace.get("name") and trace.get("showlegend", True):
            legend[_text(trace["name"])] = drawn
    for shape in layout.get("shapes", []):
        across, at = (axes.axvline, shape["x0"]) if shape.get("yref") == "paper" else (axes.axhline, shape["y0"])
        across(at, color=GREY, linestyle="-.", linewidth=0.8)
    return legend


def _label(axes: "Axes", which: str, axis: dict[str, Any]) -> None:
    axes.set(**{f"{which}label": _text(axis["title"]["text"])})
    if axis.get("type") == "log":
        axes.set(**{f"{which}scale": "log"})
    elif "range" in axis:
        axes.set(**{f"{which}lim": axis["range"]})
    elif within := axis.get("autorangeoptions", {}).get("include"):
        both = [*within, *getattr(axes, f"get_{which}lim")()]
        axes.set(**{f"{which}lim": (min(both), max(both))})
    if "tickvals" in axis:
        getattr(axes, f"set_{which}ticks")(axis["tickvals"], list(map(_text, axis["ticktext"])))
    if axis.get("showticklabels") is False:
        axes.set(**{f"{which}ticks": []})


def pdf(figure: Figure) -> bytes:
    """It has no title: that is the caption's job."""
    import matplotlib.figure  # only when one is asked for: it takes most of a second

    layout, file = figure["layout"], io.BytesIO()
    rows = list(dict.fromkeys(trace.get("yaxis", "y") for trace in figure["data"])) or ["y"]
    seen = [each for trace in figure["data"] for each in trace["x"] if isinstance(each, str)]
    names = list(dict.fromkeys([*layout["xaxis"].get("categoryarray", []), *seen]))
    with _ONE_AT_A_TIME, matplotlib.rc_context({"font.size": POINTS, "pdf.fonttype": 42, "hatch.linewidth": 0.4}):
        page = matplotlib.figure.Figure((WIDTH, HEIGHT), layout="constrained")
        legend: dict[str, Any] = {}
        for row, axes in zip(rows, page.subplots(len(rows), sharex=True, squeeze=False).flat, strict=True):
            legend |= _draw(axes, [each for each in figure["data"] if each.get("yaxis", "y") == row], layout, names)
            _label(axes, "y", layout[row.replace("y", "yaxis")])
            axes.spines[["top", "right"]].set_visible(False)
        for note, each in zip(layout.get("annotations", []) if len(rows) > 1 else [], page.axes, strict=False):
            each.text(0.01, 1, _text(note["text"]), transform=each.transAxes, va="top")
        _label(axes, "x", layout["xaxis"])
        if names:
            crowded = len(names) * max(len(line) for name in names for line in _text(name).split("\n")) > 40
            axes.set_xticks(range(len(names)), list(map(_text, names)), rotation=90 if crowded else 0)
        if legend:
            labels = [textwrap.fill(label, 46) for label in legend]
            columns = max(1, min(3, 54 // (6 + max(map(len, labels)))))
            lines = -(-sum(1 + label.count("\n") for label in labels) // columns)
            page.set_figheight(HEIGHT + 0.17 * lines)
            page.legend(
                list(legend.values()),
                labels,
                loc="outside upper center",
                ncols=columns,
                frameon=False,
                columnspacing=0.8,
                handletextpad=0.4,
                borderaxespad=0,
            )
        page.savefig(file, format="pdf", metadata={"Title": _text(layout["title"]["text"]), "CreationDate": None})
    return file.getvalue()


def pdfs(figures: Iterable[Figure]) -> bytes:
    """A zip file of them, named by their titles."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for index, figure in enumerate(figures, 1):
            name = re.sub(r"[^a-z0-9]+", "-", figure["layout"]["title"]["text"].lower()).strip("-")
            archive.writestr(f"{index}-{name[:60]}.pdf", pdf(figure))
    return file.getvalue()
