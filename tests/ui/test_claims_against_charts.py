"""Every claim of every shipped experiment and tour step, under each choice, against the data of its own picture."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student

from explorer.analysis import method_table
from explorer.answers import sweep, sweep_view
from explorer.answers.tour import STEPS
from explorer.charts.record import Bars, Line
from explorer.store import library, shipped

CHECKS = {}
SHUFFLES, NOTICEABLE = "Random", 2


def claiming(pattern):
    return lambda check: CHECKS.setdefault(re.compile(pattern), check)


def marks(chart, kind=Line):
    return [mark for mark in chart.marks if isinstance(mark, kind)]


def is_rounded(text, value):
    return float(text) == pytest.approx(value, abs=0.51 / 10 ** len(text.partition(".")[2]))


def line_ends(answer):
    """Where each trajectory ends, and how far that can be from the final figure, which is of more images."""
    ends = {line.name: line.y[-1] for line in marks(answer.picture[0]) if line.in_legend}
    return ends, 0.51 if "45 forget" in answer.notes[0] or "Real runs: digits" in answer.notes[0] else 10


@claiming(r"(?:^|, and )([^.,]+?) leaves (\d+)%")
def ends_where_its_line_does(answer, name, percent):
    ends, tolerance = line_ends(answer)
    assert ends[name] == pytest.approx(int(percent), abs=tolerance)


@claiming(r"(?:^All end alike, at |^)(\d+)%(?: to (\d+)%)? forget \w+")
def all_end_within(answer, low, high):
    ends, tolerance = line_ends(answer)
    assert all(int(low) - tolerance <= end <= int(high or low) + tolerance for end in ends.values())


@claiming(r"(?:^|\. )([^.]+) collapsed\.")
def fell_to_the_floor(answer, names):
    retained = {}
    for line in marks(answer.picture[1]):
        retained.setdefault(line.name, []).append(line.y)
    for name in re.split(", | and ", names):
        assert any(path[-1] < path[0] / 2 for path in retained[name])


@claiming(r"^(.+) (?:ends lowest|forgets most),")
def is_lowest(answer, name):
    ends, _ = line_ends(answer)
    assert min(ends, key=ends.get) == name


@claiming("^No one order clearly forgets most")
def two_are_lowest(answer):
    lowest, second, *_ = sorted(line_ends(answer)[0].values())
    assert second - lowest <= NOTICEABLE


def along_the_axis(answer):
    return pd.DataFrame({line.name: pd.Series(list(line.y), list(line.x)) for line in marks(answer.picture[0])})


@claiming(r"^The orders end up to (\d+) points apart")
def two_dots_are_that_far_apart(answer, points):
    dots = along_the_axis(answer).rename(lambda tick: tick.replace("\n", " "))
    (at,) = [tick for tick in dots.index if answer.details[0].endswith(f" {tick}.")]
    spreads = dots.max(axis=1) - dots.min(axis=1)
    if "collapsed" not in " ".join(answer.details):  # whose runs the claim leaves out, as it says
        assert is_rounded(points, spreads[at]) and spreads[at] == spreads.max()
    assert dots.loc[at].count() > 1


@claiming(r"^Forget \w+ ends between (\d+)% and (\d+)%")
def the_dots_span_that(answer, low, high):
    dots = along_the_axis(answer)
    assert is_rounded(low, dots.min(axis=None)) and is_rounded(high, dots.max(axis=None))


@claiming(r"^The sorted orders end (\d+) points apart at batch size 4, and (\d+) at 16")
def the_sorted_orders_are_that_far_apart(answer, *points):
    dots = along_the_axis(answer).rename(lambda tick: tick.split()[0])
    assert all(map(is_rounded, points, (dots["Low → High"] - dots["High → Low"]).abs()[["4", "16"]]))


@claiming(r"^(The order matters|The orders end within|No gap of|Too few|The orders cannot).* at ([\d.]+)% forget")
def the_curves_say_so(answer, verdict, level):
    curves = [line for line in marks(answer.picture[0]) if line.joined]
    retained = pd.Series({line.name: dict(zip(line.x, line.y, strict=True))[float(level)] for line in curves}).dropna()
    assert list(answer.picture[0].vertical_rules) == [float(level)]
    if verdict == "The orders cannot":
        assert len(retained) < 2
        return
    name, percent = re.match(r"(.+?) retains ([\d.]+)%", answer.details[0]).groups()
    assert is_rounded(percent, retained[name])
    assert (np.ptp(retained) < 1) == (verdict == "The orders end within")


@claiming(r"the order (?:still matters for (.+)|is not shown to matter for any .+)\.$")
def its_table_says_so(answer, names):
    rows = answer.tables[0].rows
    assert rows.iloc[:, 0][rows.Verdict == "The order matters"].tolist() == (
        re.split(", | and ", names) if names else []
    )


@claiming(r"^At \d+% forget probability, (.+) retains (\d+)% and (.+) (\d+)%\.$")
def the_walls_end_so(answer, least, low, most, high):
    ends = {label: history.retain_accuracy()[-1] for label, history in answer.walls.histories.items()}
    assert (ends[least], ends[most]) == (min(ends.values()), max(ends.values())) == (int(low), int(high))


def dots_of_each_run(answer):
    """What each run has on the chart, by order and by its place on the axis."""
    dots = [
        (line.name, x.replace("\n", " "), y)
        for line in marks(answer.picture[0])
        for x, y in zip(line.x, line.y, strict=True)
    ]
    return pd.DataFrame(dots, columns=["order", "place", "value"])


@claiming(r"two shuffles end up to (\d+) points apart")
def two_shuffles_are_that_far_apart(answer, points):
    """The dots of several original models share a place, and only those of one model count."""
    values = dots_of_each_run(answer).query("order == @SHUFFLES").groupby("place").value
    gaps = [abs(one - other) for _, own in values for one, other in combinations(own, 2)]
    assert any(is_rounded(points, gap) for gap in gaps) and int(points) > max(gaps) / 2


@claiming(r"^Methods end up to (\d+) points apart, and two shuffles of one method up to (\d+)")
def the_methods_are_that_far_apart(answer, between_methods, between_shuffles):
    assert is_rounded(
        between_methods, np.ptp(dots_of_each_run(answer).query("order == @SHUFFLES").groupby("place").value.mean())
    )
    two_shuffles_are_that_far_apart(answer, between_shuffles)


@claiming(r"^(?:No order is shown to change|In (\d+) of \d+ tests, an order changes) what comes back")
def so_many_dots_lie_outside_the_shuffles(answer, count):
    dots = dots_of_each_run(answer)
    shuffles = dots.query("order == @SHUFFLES").groupby("place").value
    others = dots.query("order != @SHUFFLES")
    gaps = (others.value - others.place.map(shuffles.mean())).abs()
    draws = others.place.map(shuffles.count())
    margins = student.ppf(0.975, draws - 1) * others.place.map(shuffles.std()) * np.sqrt(1 + 1 / draws)
    assert (gaps > margins.clip(lower=0.5)).sum() == int(count or 0)


@claiming(r"^The paper's pattern holds for (\d+) of (\d+)")
def the_dots_have_that_pattern(answer, holding, places):
    forget, retain = (along_the_axis(replace(answer, picture=[chart])) for chart in answer.picture)
    forgets_most = forget.drop(columns="High → Low").min(axis=1, skipna=False) - forget["High → Low"] > 0.5
    retains_most = retain["Low → High"] - retain.drop(columns="Low → High").max(axis=1, skipna=False) > 0.5
    assert len(forget) == int(places) and (forgets_most & retains_most).sum() == int(holding)


@claiming(r"^At one learning rate(?: the order matters: luck does not explain (.+)|, no order ends further .+)\.$")
def the_cloud_says_so(answer, names):
    ends = {line.name.partition(" (")[0]: np.array(line.x) for line in marks(answer.picture[0])}
    shuffles = ends.pop(SHUFFLES)
    distances = {name: abs(own.mean() - shuffles.mean()) / shuffles.std(ddof=1) for name, own in ends.items()}
    named = re.split(", | and ", names) if names else []
    assert all(distance > 2 if name in named else distance < 2.4 for name, distance in distances.items())


def searches(answer):
    return {line.name: line.y for line in marks(answer.picture[0]) if line.hollow}


@claiming(r"(raised|lowered) (?:retain \w+|it) from (\d+)% to (\d+)%")
def the_search_moved_so(answer, way, start, end):
    rounds = searches(answer)[{"raised": "Optimized", "lowered": "Adversarial"}[way]]
    assert (
        is_rounded(start, rounds[0]) and is_rounded(end, rounds[-1]) and (rounds[-1] > rounds[0]) == (way == "raised")
    )


@claiming(r"found no (.+) order, beyond noise")
def the_search_hardly_moved(answer, lacking):
    for word in lacking.split(" or "):
        rounds = searches(answer)[{"better": "Optimized", "worse": "Adversarial"}[word]]
        assert (rounds[-1] - rounds[0]) * {"better": 1, "worse": -1}[word] < 3


@claiming(r"found no better order, beyond what as many shuffles reach")
def the_search_ends_below_a_shuffle(answer):
    (best_shuffle,) = re.findall(r"the best of \d+ shuffles \(([\d.]+)%\)", " ".join(answer.details))
    assert searches(answer)["Optimized"][-1] <= float(best_shuffle) + 0.5


@claiming(r"^Nearest to Retrain is (.+), with an average gap of ([\d.]+)")
def has_the_shortest_bar(answer, name, points):
    (ranking,) = answer.picture[1].marks
    gaps = {label.replace("\n", " "): gap for label, gap in zip(ranking.names, ranking.x, strict=True)}
    rows = answer.tables[0].rows.iloc[:, 0]
    unmarked = [gap for label, gap in gaps.items() if label in list(rows) and label != "Original"]
    assert is_rounded(points, gaps[name]) and gaps[name] == min(unmarked)


@claiming(r"^No one method is clearly nearest to Retrain")
def the_shortest_bar_has_a_rival(answer):
    has_the_shortest_bar(answer, *re.match(r"(.+?) has an average gap of ([\d.]+)", answer.details[0]).groups())
    assert answer.tables[1].rows["Nearer, but not settled"][0] != "–"


@claiming(r"^This table cannot rank")
def has_no_ranking(answer):
    assert len(answer.picture) == 1 and {"Forget*", "MIA*"} <= set(answer.tables[0].rows)


@claiming(r"(?:^|\. )([^.]*?)(?::| are) (not gone|hidden, not gone|still exposed|cannot tell|pushed too far)\.")
def the_attack_says_so(answer, who, state):
    aucs = {line.name: line.y[0] for line in marks(answer.picture[0])}
    floor, _ = aucs.pop("Retrained"), aucs.pop("Original")
    named = [name for name in aucs if name in re.split(", | and ", who)]
    assert named or re.fullmatch(r"\d+ of the \d+ runs|The samples", who)
    assert state != "still exposed" or all(aucs[name] > floor for name in named or aucs)


@claiming(r"still knows (\d+)% of unseen .* A retrained one knows (\d+)%")
def the_bars_say_so(answer, *percents):
    assert all(map(is_rounded, percents, marks(answer.picture[0], Bars)[0].y[1:]))


@claiming(r"^The middle sample scores (\S+), and the hardest (\S+)\.$")
def the_histogram_says_so(answer, middle, hardest):
    (bars,) = marks(answer.picture[0], Bars)
    edges, below = np.array(bars.x), np.cumsum(bars.y)
    scale = (lambda score: np.log10(float(score))) if answer.picture[0].x.ticks else float
    width = edges[1] - edges[0]
    assert scale(middle) == pytest.approx(edges[np.searchsorted(below, below[-1] / 2)], abs=width)
    assert scale(hardest) == pytest.approx(edges[-1], abs=width)


@claiming("^On first getting there, no difference in what is retained stands out")
def they_pass_close_together(answer):
    retained = answer.tables[0].rows["First there: retain"].str.extract(r"^([\d.]+)")[0].astype(float)
    assert retained.max() - retained.min() < 5


@claiming(r"^At the usual learning rate of .*, the digit goes")
def every_line_falls(answer):
    assert all(end < 90 for end in line_ends(answer)[0].values())


@claiming(r"^At a learning rate of 0, (\d+)% of the forgetting still happens")
def the_lines_fall_so_far(answer, percent):
    lines = marks(answer.picture[0])
    usual = [line.y[0] - line.y[-1] for line in lines if (line.id or "").startswith("behind")]
    still = [line.y[0] - line.y[-1] for line in lines if line.in_legend and not line.id.startswith("behind")]
    assert is_rounded(percent, 100 * np.mean(still) / np.mean(usual))


def check(answer, where):
    found = [(check, match) for pattern, check in CHECKS.items() for match in pattern.finditer(answer.claim)]
    assert found, f"No check knows the claim of {where}: {answer.claim}"
    for one, match in found:
        try:
            one(answer, *match.groups())
        except (AssertionError, KeyError) as error:
            raise AssertionError(f"{where}: {answer.claim}") from error


def every_view(rows):
    """Each axis, and under it each value of each choice."""
    for axis in sweep_view.of_link(library, rows, {}).choices[0].options:
        yield (view := sweep_view.of_link(library, rows, {"axis": axis}))
        for choice in filter(None, [*view.choices[1:], view.closer_look]):
            others = [value for value in choice.options if value != choice.of(view.link)]
            yield from (sweep_view.of_link(library, rows, view.link | {choice.name: str(value)}) for value in others)


@pytest.mark.parametrize("name", shipped.experiments())
def test_an_experiments_claims(name):
    table = library.experiment_table(name)
    for answer in (
        sweep.methods(library, sweep.method_tables(method_table.entries_of_table(library, table), {}))
        if sweep.is_mostly_audited(library, table)
        else ()
    ):
        check(answer, "its table of methods")
    for view in every_view(sweep.finished(table)):
        for answer in view.answers:
            check(answer, view.link)


@pytest.mark.parametrize("step", STEPS, ids=range(len(STEPS)))
def test_a_tour_steps_claims(step):
    for choice in step.choices or [None]:
        check(step.show(library, choice).answer, choice)
