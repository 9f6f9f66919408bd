"""The scripts and the style sheet. Each component is a function of its data and its place in the page."""

import re
from importlib.resources import files

COMPONENTS = {
    "chart_grid": ("player", "plotly", "chart_grid"),
    "preload": ("player", "plotly", "preload"),
    "scene": ("scene",),
    "pictures": ("player", "wall", "pictures"),
    "reveal": ("reveal",),
}
_ALL_KINDS = re.compile(r"\.register\(\[((?:[\w$]+\(\),?){40,})\]\)")


def text(name: str) -> str:
    return files("explorer.web").joinpath(name).read_text("utf-8")


def component(name: str) -> str:
    """Return a component as one module, whose default export is its entry point."""
    return "\n".join(text(f"scripts/{script}.js") for script in COMPONENTS[name])


def plotly() -> str:
    """Return plotly's script with its kinds of chart only listed. `scripts/plotly.js` sets up those in use.

    As it comes, it spends most of a second on setting up maps and 3D charts that no page draws.
    """
    script = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    return _ALL_KINDS.sub(lambda call: f".waiting=[{call[1].replace('()', '')}]", script)
