"""What was changed since an earlier result, and what that did."""

from collections.abc import Sequence

import pandas as pd

from explorer.analysis.changes import Change, End
from explorer.pieces import order_names
from explorer.pieces.task_kinds import Words
from explorer.spec import catalog
from explorer.spec.comparison import Comparison
from explorer.wording.counts import join_with_and
from explorer.wording.differences import describe_name, describe_settings

MAX_NAMED = 3  # settings in the sentence
SMALLEST = 0.05  # points; the table shows less as 0.0


def _orders(before: Comparison, now: Comparison) -> str:
    old, new = ({catalog.label("order", order): order for order in settings.order} for settings in (before, now))
    changed = {label: order for label, order in new.items() if old.get(label, order) != order}
    edited = [f"{label} now '{order_names.recipe(order) or label}'" for label, order in changed.items()]
    added, dropped = [label for label in new if label not in old], [label for label in old if label not in new]
    if len(added) == len(dropped) == 1:
        return ", ".join([*edited, f"'{added[0]}' in the place of '{dropped[0]}'"])
    listed = [f"{join_with_and(labels)} {verb}" for labels, verb in ((added, "added"), (dropped, "left out")) if labels]
    return ", ".join([*edited, *listed]) or "the orders in another sequence"


def what_changed(before: Comparison, now: Comparison, fields: Sequence[str]) -> str:
    """Return a phrase such as 'batch size 8 (before: 4)'."""
    phrases = []
    for field in fields:
        old, new = (describe_settings(settings, [field]) for settings in (before, now))
        if field == "order":
            phrases.append(_orders(before, now))
        elif old != new:
            name = describe_name(field)
            phrases.append(f"{new} (before: {old.removeprefix(name).strip() or 'none'})" if new else f"no {name}")
    more = [f"{len(phrases) - MAX_NAMED} more settings"] if len(phrases) > MAX_NAMED + 1 else phrases[MAX_NAMED:]
    return join_with_and([*phrases[:MAX_NAMED], *more] or ["the same settings"])


def _largest(changes: Sequence[Change], measure: str, words: Words) -> str:
    differences = {change.order: getattr(change.difference, measure) for change in changes if change.difference}
    order, points = max(differences.items(), key=lambda item: abs(item[1]))
    if abs(points) < SMALLEST:
        return f"{measure} {words.measure} is as before"
    who = f"{order}'s " if len(differences) > 1 else ""
    return f"{who}{measure} {words.measure} ends {abs(points):.1f} points {'lower' if points < 0 else 'higher'}"


def sentence(changed: str, changes: Sequence[Change], words: Words) -> str:
    """Give the largest change in each measure."""
    if not (differences := [change.difference for change in changes if change.difference]):
        return f"With {changed}, no order has a result both now and before."
    if all(abs(points) < SMALLEST for difference in differences for points in difference):
        return f"With {changed}, every order that was run before ends where it did."
    effects = f"{_largest(changes, 'forget', words)}, and {_largest(changes, 'retain', words)}"
    return f"With {changed}, {'the largest changes are that ' * (len(differences) > 1)}{effects}."


def _cell(change: Change, measure: str) -> str:
    before, now = ("–" if end is None else f"{getattr(end, measure):.1f}" for end in (change.before, change.now))
    return f"{before} → {now}" + (f" ({getattr(change.difference, measure):+z.1f})" if change.difference else "")


def table(changes: Sequence[Change]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Order": change.order} | {f"{measure.capitalize()} (%)": _cell(change, measure) for measure in End._fields}
        for change in changes
    )
