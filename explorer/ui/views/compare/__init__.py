"""The Compare page's four questions, and the sections under each, by their names in a link."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from explorer.records.runs import Run
from explorer.ui.panels import ablation_panel, audit_panel
from explorer.ui.views.compare import cause_view, order_view, outcome_view

Draw = Callable[[Sequence[Run]], None]


class View(NamedTuple):
    question: str
    draw: Draw
    sections: dict[str, tuple[str, Draw]]


VIEWS = {
    "paths": View(
        "What happened?",
        outcome_view.show,
        {
            "pictures": ("Each sample", outcome_view.samples),
            "damage": ("Each class", outcome_view.classes),
            "curves": ("More trajectories", outcome_view.trajectories),
        },
    ),
    "equal": View("Does the order matter?", order_view.show, {"matched": ("Along the run", order_view.along_the_run)}),
    "cause": View(
        "What did the forgetting?",
        ablation_panel.show,
        {
            "statistics": ("What BatchNorm's statistics remember", cause_view.statistics),
            "proxies": ("The scores behind the orders", cause_view.proxies),
        },
    ),
    "audit": View("Is it really gone?", audit_panel.show, {}),
}
DOWNLOAD = "download"  # a section under every view
HOMES = {section: name for name, view in VIEWS.items() for section in view.sections} | {DOWNLOAD: "paths"}
