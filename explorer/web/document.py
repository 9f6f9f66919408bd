"""Answers as one HTML file that opens from disk and asks the network for nothing. It runs the app's own scripts."""

import base64
import gzip
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import jinja2
from markupsafe import Markup, escape

from explorer.answers.record import Answer, Table
from explorer.charts.record import Chart, HeatMap, Line
from explorer.records.runs import Run
from explorer.spec import catalog
from explorer.web import assets, markup, payloads

MAX_PICTURES, MAX_FRAMES = 300, 40  # of a wall, to bound the file's size


@dataclass(frozen=True)
class Section:
    question: str
    answers: dict[str, Answer]  # with several, the reader chooses one by its label
    introduction: str = ""  # our own text, in which **this** is bold
    control: str = ""
    usual: str | None = None  # the label to open with, if not the first


@dataclass(frozen=True)
class Document:
    title: str
    sections: Sequence[Section]
    tables: Sequence[Table] = ()
    settings: Sequence[str] = ()
    commands: Sequence[str] = ()
    picture: str = ""  # the samples that are chosen on its walls, as a link has them


def _compressed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, mtime=0)).decode()


@cache
def _plotly() -> str:
    return _compressed(assets.PLOTLY.read_bytes())


def _without_links(chart: Chart) -> Chart:
    """They lead to the app's pages, which a file has not got."""
    return replace(chart, marks=[replace(m, links=()) if isinstance(m, Line | HeatMap) else m for m in chart.marks])


def _component(name: str, data: payloads.Payload) -> Markup:
    return Markup('<div data-component="{}" data-payload="{}"></div>').format(name, _compressed(payloads.packed(data)))


class _Parts:
    """What the template calls to draw the parts of an answer."""

    def __init__(self, own_pictures: bool) -> None:
        self.own_pictures = own_pictures

    def _may_show(self, run: Run) -> bool:
        return self.own_pictures or run.spec.dataset in catalog.DATASETS

    def charts(self, answer: Answer) -> Markup:
        charts = list(map(_without_links, answer.picture))
        return _component("chart_grid", payloads.chart_grid(charts, "", play=answer.play))

    def walls(self, answer: Answer) -> Markup:
        if (walls := answer.walls) is None:
            return Markup()
        histories = {
            label: history.thinned(MAX_FRAMES).following(MAX_PICTURES) for label, history in walls.histories.items()
        }
        with_images = all(self._may_show(history.run) for history in histories.values())
        data = payloads.walls(replace(walls, histories=histories), with_images)
        return _component("scene", data.scene()) + _component("pictures", data.states)

    def strips(self, answer: Answer) -> Markup:
        return Markup(markup.strips(strip for strip in answer.strips if self._may_show(strip.run)))

    def table(self, table: Table) -> Markup:
        return Markup(markup.table(replace(table, links=())))

    def bold(self, text: str) -> Markup:
        return Markup(re.sub(r"\*\*(.+?)\*\*", r"<b>\1</b>", str(escape(text))))


def render(document: Document, own_pictures: bool = False) -> bytes:
    """The images and file names of a user's own dataset are left out, unless `own_pictures` asks for them."""
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(assets.text("document.html"))
    names = ("chart_grid", "scene", "pictures")
    modules = [assets.component(name).replace("export default", f"explorerComponents.{name} =") for name in names]
    return template.render(
        document=document,
        draw=_Parts(own_pictures),
        style=Markup(assets.text("style.css") + assets.text("document.css")),
        plotly=_plotly(),
        modules=map(Markup, [*modules, assets.text("scripts/document.js")]),
    ).encode()
