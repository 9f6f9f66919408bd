"""One view of a sweep: along one setting, with every other setting fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from explorer.analysis import experiments, lookup
from explorer.answers import order, sweep
from explorer.answers.choices import Choice, Link, open_sections
from explorer.answers.record import Answer
from explorer.pieces.order import RANDOM
from explorer.records.library import Library
from explorer.records.runs import Run
from explorer.spec.comparison import title
from explorer.wording import differences

BELOW_THE_AXIS = ["value", *(f"at_{field}" for field in experiments.FIXED)]
AT_EQUAL_FORGETTING = "equal"  # a section of a sweep over learning rates
SHUFFLES_FOR_A_CLOUD = 10


@dataclass(frozen=True)
class SweepView:
    library: Library
    link: Link
    choices: Sequence[Choice[Any]]  # the axis, and then each setting that is fixed
    fixed: dict[str, object]
    rows: pd.DataFrame  # which differ only along the axis, and in order and seed

    @property
    def axis(self) -> str:
        return str(self.choices[0].of(self.link))

    @property
    def description(self) -> str:
        return differences.describe_fixed_settings(self.rows, self.axis)

    @property
    def closer_look(self) -> Choice[Any] | None:
        """The choice of one value along the axis."""
        if self.axis == sweep.EPOCH:
            return None
        return replace(_among(self.rows, self.axis), name="value", label=f"A closer look at {title(self.axis).lower()}")

    @property
    def runs_up_close(self) -> list[Run]:
        choice = self.closer_look
        rows = self.rows[self.rows[self.axis] == choice.of(self.link)] if choice else self.rows
        return self.library.runs_from_table(rows)

    @property
    def answers(self) -> list[Answer]:
        choice = self.closer_look
        answers = sweep.along_axis(self.library, self.rows, self.axis, choice and choice.of(self.link))
        if self.axis == sweep.EPOCH and (self.rows["order"] == RANDOM).sum() >= SHUFFLES_FOR_A_CLOUD:
            answers += filter(None, [order.at_one_rate(self.runs_up_close)])
        return answers

    @property
    def at_equal_forgetting(self) -> Answer:
        runs = self.library.runs_from_table(self.rows)
        return order.at_equal_forgetting(runs, order.usual_level(runs))

    @property
    def answers_in_open_sections(self) -> list[Answer]:
        is_open = self.axis == "lr" and AT_EQUAL_FORGETTING in open_sections(self.link)
        return [self.at_equal_forgetting] if is_open else []

    def link_along(self, axis: str) -> Link:
        """Return the link of the view along another setting that keeps all of this one's choices."""
        kept = {name: value for name, value in self.link.items() if name != "value"}
        looked_at = {f"at_{self.axis}": self.link["value"]} if "value" in self.link else {}
        return kept | looked_at | {"axis": axis} | ({"value": str(self.fixed[axis])} if axis in self.fixed else {})


def _among(rows: pd.DataFrame, field: str) -> Choice[Any]:
    labels = {value: experiments.tick_label(rows, field, value) for value in experiments.values(rows, field)}
    return Choice(f"at_{field}", title(field), labels, experiments.default_value(rows, field))


def of_link(library: Library, finished: pd.DataFrame, link: Link) -> SweepView:
    """Fix each other setting that varies, until only the axis, the order and the seed do."""
    axes = {axis: title(axis) for axis in (*experiments.axes(finished), sweep.EPOCH)}
    choices: list[Choice[Any]] = [Choice("axis", "Against", axes, resets=BELOW_THE_AXIS)]
    rows, fixed, axis = finished, {}, choices[0].of(link)
    along = None if axis == sweep.EPOCH else axis
    for field in experiments.FIXED:
        if field == axis or rows[field].nunique(dropna=False) == 1:
            continue
        stays = experiments.unaffected(rows, field, along)
        if rows[field][~stays].nunique(dropna=False) > 1 and not experiments.follows(rows, field, along):
            choices.append(_among(rows[~stays], field))
            fixed[field] = choices[-1].of(link)
            rows = rows[stays | lookup.equal(rows[field], fixed[field])]
    return SweepView(library, dict(link), choices, fixed, rows)
