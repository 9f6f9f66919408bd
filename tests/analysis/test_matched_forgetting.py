"""What is said of orders at equal forgetting, and along a run."""

import re

import numpy as np
import pandas as pd
import pytest
from support import request

from explorer.analysis import matched_forgetting, series, threshold_crossings, trajectories
from explorer.analysis.experiments import FIXED, for_each_proxy
from explorer.analysis.threshold_crossings import Crossing, Crossings
from explorer.charts import matched_forgetting as charts
from explorer.charts import paths, screen
from explorer.records import Evaluation, Run, Seeds, Sizes
from explorer.store import library, shipped
from explorer.wording import matched_forgetting as wording
from explorer.wording import threshold_crossings as crossings_wording


def made_up(order, *ends, seeds=1):
    """Runs from (rate, forget-train, retain-test), each seed a tenth of a point above the last."""
    spec = request(order=order).run
    return [
        Run.model_construct(
            spec=spec.replace(lr=lr, seed=seed),
            sizes=Sizes.model_construct(forget_train=1000),
            final=Evaluation.model_construct(forget_train_acc=forget, retain_test_acc=retain + seed / 10),
        )
        for seed in range(seeds)
        for lr, forget, retain in ends
    ]


def test_the_verdict_and_the_equivalent_rate_are_read_off_the_curves():
    def said(retain, seeds):
        runs = made_up("random", (1, 60, 90), (2, 40, 80), seeds=seeds) + made_up(
            "high-low", (1, 51, retain), seeds=seeds
        )
        found = matched_forgetting.verdict(matched_forgetting.curves(runs), 50)
        return " ".join([wording.sentence(found), *wording.equivalent_rates(found)])

    assert said(81, 3) == (
        "The order matters at 50% forget-train accuracy. Random retains 85.1%, High → Low 4.0 ± 0.0 points less "
        "(3 seeds; ± is a 95% interval over them). High → Low acts like Random at 1.5 times the rate."
    )
    assert said(81, 2).startswith("Too few seeds") and said(85.4, 3).startswith("The orders end within a point")


@pytest.mark.parametrize("ends", [[(1, 95, 90), (2, 5, 50)], [(1, 30, 90), (2, 0, 11)]])
def test_nothing_is_drawn_or_said_across_a_wide_gap_or_down_to_zero(ends):
    drawn = matched_forgetting.curves(made_up("random", (1, 20, 80)) + made_up("low-high", *ends))
    line = next(mark for mark in charts.curves(drawn, 20).marks if mark.id == "low-high")
    assert [x for x, y in zip(line.x, line.y, strict=True) if not np.isnan(y)] == sorted(f for _, f, _ in ends if f)
    assert matched_forgetting.verdict(drawn, 20).effects == []


def test_a_rank_counts_the_shuffles_on_each_side():
    rows = [("random", None, seed, forget) for seed, forget in enumerate([10, 20, 20, 30])]
    rows += [("high-low", "loss", 1, 50), ("high-low", "loss", 0, 5), ("low-high", "loss", 0, 20)]
    table = pd.DataFrame(rows, columns=["order", "proxy", "seed", "forget_test_acc"])
    table = table.assign(status="done", forget_train_acc=100)
    assert list(map(wording.rank, matched_forgetting.ranks(table))) == [
        "Low → High (seed 0) is among the 4 shuffles: 1 forget more, 2 as much, 1 less.",
        "High → Low (seed 0) forgets more than all 4 shuffles, as luck would 1 time in 5.",
    ]


def test_along_the_run_interpolates_and_tells_first_from_staying():
    points = pd.DataFrame({"forget_acc": [90, 40, 70, 50, 20], "retain_acc": [99, 94, 96, 93, 90]}, range(0, 50, 10))
    assert threshold_crossings.find_crossings(points, 50) == Crossings(Crossing(8, 95, 50), Crossing(30, 93, 0), 30)
    assert (
        threshold_crossings.find_crossings(points, 10)
        == threshold_crossings.find_crossings(points, 95)
        == Crossings(None, None, 30)
    )
    row = crossings_wording.table({"a": {0: threshold_crossings.find_crossings(points[:3], 50)}}).iloc[0]
    assert row.tolist() == ["a", "8", "too fast to tell", "not reached", "–", "yes, up to 30 points"]


@pytest.mark.parametrize(
    ("gaps", "jump", "said"),
    [
        ([30], 5, "Only 1 seed"),
        ([5, 6, 7], 5, "b retains 6.0 points more than a"),
        ([5, 6, 7], 49, "no two of them have runs that can be read there"),
        ([5, -4, 9], 5, "no difference"),
        ([0.1] * 3, 5, "no difference"),
    ],
)
def test_a_difference_is_real_only_across_seeds_and_close_points(gaps, jump, said):
    found = {
        name: {Seeds(0, seed): Crossings(Crossing(1, 50 + k * gap, jump), None, 0) for seed, gap in enumerate(gaps)}
        for k, name in enumerate("ab")
    }
    assert said in crossings_wording.verdict(found)


def shipped_groups(*free):
    """Every distinct set of shipped runs of several orders that differ only in order, seed and `free`."""
    table, fixed = (
        for_each_proxy(library.shipped_table()),
        [name for name in (*FIXED, "eval_points") if name not in free],
    )
    return [rows for _, rows in table.groupby(fixed, dropna=False) if rows["order"].nunique() > 1]


def height(trace, target):
    """Where a drawn line first comes down to a forget accuracy."""
    x, y = trace["x"], trace["y"]
    at = next((index for index, forget in enumerate(x) if forget <= target + 1e-4), None)
    return np.interp(target, [x[at], x[at - 1]], [y[at], y[at - 1]]) if at else np.nan


def test_no_verdict_along_a_shipped_run_disagrees_with_its_chart():
    groups = [rows.id.tolist() for rows in shipped_groups() if rows[rows.proxy.notna()].seed.nunique() >= 3]
    every = list(shipped.runs([run for ids in groups for run in ids]).values())
    all_points, checked = library.points([run.id for run in every]).drop(columns="sketch"), 0
    for ids in groups:
        lines, points = series.group([run for run in every if run.id in ids]), all_points[all_points.run.isin(ids)]
        drawn = screen.figure(paths.plane(trajectories.seed_by_seed(trajectories.curves(lines, points))))["data"]
        for target in (80, 50, 20):
            said = crossings_wording.verdict(threshold_crossings.crossings_by_series(lines, points, target))
            for better, worse in re.findall(r"[,;] ([^;]+?) retains [\d.]+ points more than (.+?) \(", said):
                high, low = (
                    np.nanmean([height(t, target) for t in drawn if t["name"] == name]) for name in (better, worse)
                )
                assert high > low, (ids, said)
                checked += 1
    assert checked > 20


def test_no_verdict_at_equal_forgetting_disagrees_with_its_chart():
    checked = 0
    for rows in shipped_groups("lr", "match_forget"):
        if rows.lr.nunique() < 2:
            continue
        drawn = matched_forgetting.curves(library.runs_from_table(rows))
        lines = {
            t["name"]: dict(zip(t["x"], t["y"], strict=True))
            for t in screen.figure(charts.curves(drawn, 50))["data"]
            if "uid" in t
        }
        for level in matched_forgetting.LEVELS:
            said = wording.sentence(matched_forgetting.verdict(drawn, level))
            for reference, retained, gaps in re.findall(r"\. ([^.]+) retains ([\d.]+)%, (.*)", said):
                assert lines[reference][level] == pytest.approx(float(retained), abs=0.051)
                unequal = re.sub(r"[A-Z][^\d]*? as much", "", gaps)
                for name, side in re.findall(r"([A-Z][^\d]+) [\d.± ]+ points (less|more)", unequal):
                    lead = lines[name][level] - lines[reference][level]
                    assert lead < 1e-3 if side == "less" else lead > -1e-3
                    checked += 1
    assert checked > 50
