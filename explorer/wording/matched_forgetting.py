"""Whether the order matters at equal forgetting, in words."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import combinations
from statistics import mean

import pandas as pd

from explorer.analysis.matched_forgetting import NEGLIGIBLE, OrderEffect, Verdict
from explorer.analysis.significance import MAX_INTERPOLATION_GAP, MIN_SEEDS, Difference
from explorer.records.runs import Seeds
from explorer.spec import catalog
from explorer.wording import significance
from explorer.wording.counts import join_with_and

METHOD = (
    "Dots are runs, each at a learning rate of its own. Lines are means over seeds and bands span them; none is "
    f"drawn between runs more than {MAX_INTERPOLATION_GAP:g} points apart, or to one that forgot everything."
)
WIDE_SPREAD = 5.0  # points between two shuffles, from which on that is worth saying first
_name = partial(catalog.label, "order")
MATTERS, ALIKE = "The order matters", "The orders end within a point of each other"


def headline(verdict: Verdict) -> str:
    if not verdict.effects:
        return "Cannot tell"
    if any(effect.difference.significant and abs(effect.difference.mean) >= NEGLIGIBLE for effect in verdict.effects):
        return MATTERS
    if verdict.spread < NEGLIGIBLE:
        return ALIKE
    if max(effect.difference.draws for effect in verdict.effects) < MIN_SEEDS:
        return "Too few shuffles to tell"
    return "No gap of a point or more stands out from luck"


def _gap(effect: OrderEffect) -> str:
    difference = effect.difference
    interval = significance.margin(difference)
    if round(difference.mean, 1) == 0:
        return f"{_name(difference.label)} as much{interval}"
    side = "less" if difference.mean < 0 else "more"
    return f"{_name(difference.label)} {abs(difference.mean):.1f}{interval} points {side}"


def why_unpaired(there: Sequence[Collection[Seeds]]) -> str:
    """Say why no difference could be paired, given the seeds in which each side got to the target."""
    if sum(map(bool, there)) < 2:
        return "fewer than two of them have runs that end or pass near it"
    if all({*one}.isdisjoint(other) for one, other in combinations(there, 2)):
        return "they got there, but on no original model or seed that two of them share"
    return "the seeds that they share point the other way than all of their seeds do"


def claim(verdict: Verdict) -> str:
    if not verdict.effects:
        return f"The orders cannot be compared at {verdict.level:g}% {verdict.words.forget_train}."
    return f"{headline(verdict)} at {verdict.level:g}% {verdict.words.forget_train}."


def details(verdict: Verdict) -> list[str]:
    if not verdict.effects:
        return [f"The reason: {why_unpaired(list(verdict.retained.values()))}."]
    has_interval = any(significance.margin(effect.difference) for effect in verdict.effects)
    basis = f"{_over(verdict)}; {significance.INTERVAL}" if has_interval else _over(verdict)
    retained = f"{_name(verdict.reference)} retains {mean(verdict.retained[verdict.reference].values()):.1f}%"
    missing = [f"Not compared there: {join_with_and([*map(_name, verdict.missing)])}."] if verdict.missing else []
    said = [f"{retained}, {join_with_and([*map(_gap, verdict.effects)])} ({basis}).", *missing]
    if verdict.shuffle_spread >= WIDE_SPREAD:
        said.append(f"Two shuffles alone end up to {verdict.shuffle_spread:.0f} points apart.")
    return said


def sentence(verdict: Verdict) -> str:
    return " ".join([claim(verdict), *details(verdict)])


def equivalent_rates(verdict: Verdict) -> list[str]:
    return [
        f"{_name(effect.difference.label)} acts like {_name(verdict.reference)} at {effect.rate:.2g} times the "
        "learning rate."
        for effect in verdict.effects
        if effect.rate
    ]


def _over(verdict: Verdict) -> str:
    return significance.basis([effect.difference for effect in verdict.effects])


def _format_difference(difference: Difference) -> str:
    return f"{difference.mean:+z.1f}" + significance.margin(difference)


def table(heading: str, verdicts: Mapping[str, Verdict]) -> pd.DataFrame:
    """Return a row for each verdict: every order's lead over the reference, and its equivalent rate."""
    rows = []
    for label, verdict in verdicts.items():
        row = {heading: label, "Verdict": headline(verdict)}
        for effect in verdict.effects:
            difference, rate = effect.difference, f", {effect.rate:.2g}×" if effect.rate else ""
            row[f"{_name(difference.label)} against {_name(difference.other)}"] = _format_difference(difference) + rate
        rows.append(row | {"Over": _over(verdict)})
    table = pd.DataFrame(rows).fillna("–")
    return table[[*table.columns.drop("Over"), "Over"]]


def table_caption(verdicts: Mapping[str, Verdict]) -> str:
    return (
        f"Points of {next(iter(verdicts.values())).words.retain_test}; {significance.INTERVAL}. 1.5× means that the "
        "order forgets as much as the other does at 1.5 times the learning rate."
    )


def by_order(heading: str, verdicts: Mapping[str, Verdict]) -> pd.DataFrame:
    """Return a row for each verdict: what every order retains and, in brackets, its lead over the reference."""
    rows = []
    for label, verdict in verdicts.items():
        differences = {
            effect.difference.label: f" ({_format_difference(effect.difference)})" for effect in verdict.effects
        }
        cells = {
            _name(order): f"{mean(own.values()):.1f}{differences.get(order, '')}" if own else "not matched"
            for order, own in verdict.retained.items()
        }
        rows.append({heading: label} | cells | {"Verdict": headline(verdict), "Over": _over(verdict)})
    table = pd.DataFrame(rows).fillna("–")
    return table[[*table.columns.drop(["Verdict", "Over"]), "Verdict", "Over"]]


def by_order_caption(verdicts: Mapping[str, Verdict]) -> str:
    first = next(iter(verdicts.values()))
    return (
        f"{first.words.retain_test.capitalize()} of the runs that are matched at {first.level:g}% "
        f"{first.words.forget_train}. In brackets, the difference from {_name(first.reference)}; "
        f"{significance.INTERVAL}. A cell opens its runs."
    )


def for_which(verdicts: Mapping[str, Verdict], setting: str) -> list[str]:
    """Say for which values of a setting the order matters. The first sentence is the claim."""
    said = {label: headline(verdict) for label, verdict in verdicts.items()}
    matters, alike = ([label for label in said if said[label] == wanted] for wanted in (MATTERS, ALIKE))
    unsure = [label for label in said if label not in (*matters, *alike)]
    levels = {f"{verdict.level:g}% {verdict.words.forget_train}" for verdict in verdicts.values()}
    where = f"At {levels.pop()}" if len(levels) == 1 else "At equal forgetting"
    which = f"still matters for {join_with_and(matters)}" if matters else f"is not shown to matter for any {setting}"
    sentences = [f"{where} the order {which}."]
    if (spread := max(verdict.shuffle_spread for verdict in verdicts.values())) >= WIDE_SPREAD:
        retain = next(iter(verdicts.values())).words.retain
        outside = "No other order is shown to lie outside the range of shuffles."
        if matters:
            outside = f"Another order lies outside the range of shuffles for {join_with_and(matters)}."
        sentences = [f"{where}, two shuffles end up to {spread:.0f} points apart in {retain}.", outside]
        unsure = []
    sentences += [f"The orders end within a point of each other for {join_with_and(alike)}."] if alike else []
    sentences += [f"These runs cannot tell for {join_with_and(unsure)}."] if unsure else []
    return sentences


def methods_against_shuffles(verdicts: Mapping[str, Verdict]) -> list[str]:
    """Hold the gap between the best and the worst method against that between two shuffles of one."""
    means = {label: mean(map(mean, verdict.shuffles)) for label, verdict in verdicts.items() if verdict.shuffles}
    if len(means) < 2 or not (spread := max(verdict.shuffle_spread for verdict in verdicts.values())):
        return []
    worst, *_, best = sorted(means, key=means.__getitem__)
    gap = means[best] - means[worst]
    return [
        f"Methods end up to {gap:.0f} points apart, and two shuffles of one method up to {spread:.0f}.",
        f"Over its shuffles {best} retains {means[best]:.0f}%, and {worst} {means[worst]:.0f}%.",
    ]
