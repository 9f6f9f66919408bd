"""Which differences between the methods' average gaps to Retrain stand. docs/metrics.md explains the test."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import mean, stdev

from explorer.analysis.method_table import MethodTable, Row
from explorer.analysis.significance import MIN_DIFFERENCE, MIN_SEEDS, margin_of, t_quantile

# A difference of this many margins is found four times in five: (1.96 + 0.84) / 1.96.
POWER = 1.43
MAX_NEEDED = 1000


def counts_cases(table: MethodTable) -> bool:
    """Return whether a draw is a case, with a Retrain of its own. With too few of those, it is a seed."""
    return len(table.cases) >= MIN_SEEDS


def draws(table: MethodTable, row: Row) -> dict[object, float]:
    """Return each draw's average gap. A column counts in its mean's direction, so these average to the row's gap."""
    names = [name for name in table.compared() if name not in table.uninformative]
    signs = {name: math.copysign(1, sum(table.excess(model, name) for model in row.models)) for name in names}
    by_draw = defaultdict(list)
    for model in row.models:
        gap = mean(signs[name] * table.excess(model, name) for name in names)
        by_draw[model.case if counts_cases(table) else model.seed].append(gap)
    return {draw: mean(gaps) for draw, gaps in by_draw.items()}


def gap_margin(table: MethodTable, row: Row) -> float | None:
    """Return half the width of the 95% interval of a method's average gap, if it has enough draws."""
    if not row.entries or table.average_gap(row) is None or len(gaps := [*draws(table, row).values()]) < MIN_SEEDS:
        return None
    return margin_of(gaps, 1 / len(gaps))


@dataclass(frozen=True)
class Lead:
    """By how many points one method is nearer to Retrain than another."""

    points: float
    differences: list[float]  # in the draws that both have
    floor: float  # what another seed does to Retrain, where the draws do not show that

    @property
    def is_settled(self) -> bool:
        margin = margin_of(self.differences, 1 / max(1, len(self.differences)))
        least = max(MIN_DIFFERENCE, self.floor)
        return self.points > least and math.isfinite(margin) and mean(self.differences) > max(margin, least)

    @property
    def draws_needed(self) -> int | None:
        """About how many would settle it, if it stays as it is. None if it is too small for any number."""
        if self.points <= max(MIN_DIFFERENCE, self.floor):
            return None
        if len(self.differences) < MIN_SEEDS:
            return MIN_SEEDS
        deviation, counts = stdev(self.differences), range(len(self.differences) + 1, MAX_NEEDED)
        return next((n for n in counts if POWER * t_quantile(n) * deviation / math.sqrt(n) < self.points), None)


def lead(table: MethodTable, nearer: Row, further: Row) -> Lead:
    own, theirs = draws(table, nearer), draws(table, further)
    floor = table.average_gap(table.floor) if table.floor and not counts_cases(table) else None
    points = (table.average_gap(further) or 0) - (table.average_gap(nearer) or 0)
    return Lead(points, [theirs[draw] - own[draw] for draw in own if draw in theirs], floor or 0)


def ranked(table: MethodTable) -> list[Row]:
    """Return the methods whose every run went well, the nearest to Retrain first."""
    sound = [row for row in table.methods if not row.mishaps and table.average_gap(row) is not None]
    return sorted(sound, key=lambda row: table.average_gap(row) or 0)
