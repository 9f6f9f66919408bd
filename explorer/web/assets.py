"""The scripts and the style sheet. Each component is a function of its data and its place in the page."""

from importlib.resources import files
from pathlib import Path

PLOTLY = Path(str(files("plotly").joinpath("package_data/plotly.min.js")))
COMPONENTS = {
    "chart_grid": ("player", "chart_grid"),
    "preload": ("player", "preload"),
    "scene": ("player", "scene"),
    "feed": ("player", "feed"),
    "order_builder": ("player", "order_builder"),
    "pictures": ("player", "wall", "answer_wall", "pictures"),
    "reveal": ("reveal",),
}


def text(name: str) -> str:
    return files("explorer.web").joinpath(name).read_text("utf-8")


def component(name: str) -> str:
    """Return a component as one module, whose default export is its entry point."""
    return "\n".join(text(f"scripts/{script}.js") for script in COMPONENTS[name])
