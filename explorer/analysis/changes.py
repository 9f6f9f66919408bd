"""What a change of the settings did: each order's end, now and before."""

from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

from explorer.records.runs import Run
from explorer.spec import catalog


class End(NamedTuple):
    forget: float
    retain: float


class Change(NamedTuple):
    order: str  # its label
    before: End | None  # None if it was not run, or diverged
    now: End | None

    @property
    def difference(self) -> End | None:
        before, now = self.before, self.now
        return before and now and End(now.forget - before.forget, now.retain - before.retain)


def _ends(runs: Sequence[Run]) -> dict[str, End | None]:
    """Return the mean over each order's runs, by its label. An order that the user has edited keeps its name."""
    ends = {}
    for order in dict.fromkeys(run.spec.order for run in runs):
        finals = [run.final for run in runs if run.spec.order == order and run.final]
        end = End(mean(final.forget for final in finals), mean(final.retain for final in finals)) if finals else None
        ends[catalog.label("order", order)] = end
    return ends


def changes(earlier: Sequence[Run], runs: Sequence[Run]) -> list[Change]:
    """Return one for each order. Where one order has taken the place of another, it is held against that."""
    before, now = _ends(earlier), _ends(runs)
    gone, new = [order for order in before if order not in now], [order for order in now if order not in before]
    if len(gone) == len(new) == 1:
        before[new[0]] = before.pop(gone[0])
    return [Change(order, before.get(order), now.get(order)) for order in now | before]
