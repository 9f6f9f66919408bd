"""What is said of orders at equal forgetting, and along a run."""

import re

import numpy as np
import pandas as pd
import pytest
from support import request

from explorer.analysis import matched_forgetting, one_rate, series, threshold_crossings, trajectories
from explorer.analysis.experiments import FIXED, for_each_proxy
from explorer.analysis.series import Series
from explorer.analysis.significance import Sample
from explorer.analysis.threshold_crossings import Crossing, Crossings, SeriesCrossings
from explorer.charts import matched_forgetting as charts
from explorer.charts import paths, screen
from explorer.pieces.task_kinds import IMAGES
from explorer.records.runs import Evaluation, Run, Sizes
from explorer.records.trajectories import Point
from explorer.store import library, shipped
from explorer.wording import matched_forgetting as wording
from explorer.wording import threshold_crossings as crossings_wording
from explorer.wording.significance import at_one_rate


def made_up(order, *ends, seeds=1):
    """Runs from (rate, forget-train, retain-test), each seed a tenth of a point above the last."""
    spec = request(order=order).run
    return [
        Run.model_construct(
            spec=spec.replace(lr=lr, seed=seed),
            sizes=Sizes.model_construct(forget_train=1000, retain_test=1000),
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
        "The order matters at 50% forget-train accuracy. Random retains 85.1%, High → Low 4.0 ± 0.5 points less "
        "(3 shuffles; ± is the range that luck gives 19 times in 20). "
        "High → Low acts like Random at 1.5 times the learning rate."
    )
    assert said(81, 2).startswith("Too few shuffles") and said(85.4, 3).startswith("The orders end within a point")


@pytest.mark.parametrize("ends", [[(1, 95, 90), (2, 5, 50)], [(1, 30, 90), (2, 0, 11)]])
def test_nothing_is_drawn_or_said_across_a_wide_gap_or_down_to_zero(ends):
    drawn = matched_forgetting.curves(made_up("random", (1, 20, 80)) + made_up("low-high", *ends))
    line = next(mark for mark in charts.curves(drawn, 20).marks if mark.id == "low-high")
    assert [x for x, y in zip(line.x, line.y, strict=True) if not np.isnan(y)] == sorted(f for _, f, _ in ends if f)
    assert matched_forgetting.verdict(drawn, 20).effects == []


def test_at_one_rate_a_single_sorted_run_is_set_against_every_shuffle():
    rows = [("random", seed, forget) for seed, forget in enumerate([10, 20, 20, 30])]
    rows += [("high-low", 0, 5), ("low-high", 0, 60)]
    table = pd.DataFrame(rows, columns=["order", "seed", "forget_test_acc"])
    table = table.assign(status="done", base_seed=0, forget_train_acc=100, forget_test_n=1000, forget_train_n=5000)
    assert [at_one_rate(each, IMAGES.words) for each in one_rate.against_random(table)] == [
        # 3.182 × 8.165 × √1.25 = 29.1
        "Low → High ends 40.0 points above Random in forget accuracy: statistically significant (±29.1, from 4 "
        "shuffles).",
        "High → Low ends 15.0 points below Random in forget accuracy: no more than luck could do (±29.1, from 4 "
        "shuffles).",
    ]


def test_along_the_run_interpolates_and_tells_first_from_staying():
    points = pd.DataFrame({"forget_acc": [90, 40, 70, 50, 20], "retain_acc": [99, 94, 96, 93, 90]}, range(0, 50, 10))
    assert threshold_crossings.find_crossings(points, 50) == Crossings(Crossing(8, 95, 50), Crossing(30, 93, 0), 30)
    assert (
        threshold_crossings.find_crossings(points, 10)
        == threshold_crossings.find_crossings(points, 95)
        == Crossings(None, None, 30)
    )
    crossings = SeriesCrossings({0: threshold_crossings.find_crossings(points[:3], 50)}, Sample("a", "random", {}))
    row = crossings_wording.table({"a": crossings}).iloc[0]
    assert row.tolist() == ["a", "8", "too fast to tell", "not reached", "–", "yes, up to 30 points"]


@pytest.mark.parametrize(
    ("shuffles", "jump", "said"),
    [
        ([20], 5, "With 1 shuffle, a difference cannot be told from luck"),
        ([43, 44, 45], 5, "High → Low retains 6.0 points more than Random"),
        ([43, 44, 45], 49, "fewer than two of them have runs"),
        ([42, 44, 46] * 3, 5, "High → Low retains 6.0 points more than Random"),
        ([40, 44, 48] * 3, 5, "no difference"),  # though it is ahead in every seed
        ([49.9] * 3, 5, "no difference"),
    ],
)
def test_a_difference_along_the_run_needs_enough_shuffles_and_close_points(shuffles, jump, said):
    sizes = Sizes.model_construct(live_retain=400)
    runs = [
        Run.model_construct(id=f"{order}{seed}", spec=request(order=order, seeds=seed).run, sizes=sizes)
        for order in ("random", "high-low")
        for seed in range(len(shuffles))
    ]
    rows = [
        (run.id, step, step, 50 + jump * (0.5 - step), retained, 0, 0)
        for run, retained in zip(runs, shuffles + [50] * len(shuffles), strict=True)
        for step in (0, 1)
    ]
    groups = [Series("Random", runs[: len(shuffles)], 0), Series("High → Low", runs[len(shuffles) :], 0)]
    found = threshold_crossings.crossings_by_series(groups, pd.DataFrame(rows, columns=Point._fields[:-1]), 50)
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
    all_points, checked = library.table(Point, [run.id for run in every]).drop(columns="sketch"), 0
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
