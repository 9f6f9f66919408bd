"""Equal forgetting: the search, the controls, and what is said of their results."""

import json
import math
import re

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
import torch
from click.testing import CliRunner
from support import SHORT, compare, perform, request

import explorer
from explorer.analysis import matched_forgetting, series, threshold_crossings, trajectories
from explorer.analysis.experiments import FIXED, for_each_proxy
from explorer.analysis.threshold_crossings import Crossing, Crossings
from explorer.charts import matched_forgetting as charts
from explorer.charts import paths
from explorer.cli import cli
from explorer.engine import rates
from explorer.records import Evaluation, Run, Seeds, Sizes
from explorer.reports import Search, Trial
from explorer.spec import catalog, sweepfile
from explorer.store import library, local, shipped, tensors, weights
from explorer.wording import matched_forgetting as wording
from explorer.wording import results_table
from explorer.wording import threshold_crossings as crossings_wording
from explorer.wording.batchnorm_ablation import ablation_sentence

FROZEN = {"batchnorm": "frozen", "optimizer": "adam", "lr": 1e-5}


def searched(margins_at, target, first):
    """A search over a made-up model, given its forget samples' margins at each rate."""
    search = Search(order="random", seed=0, target=target, tolerance=2, trials=[], made=0)
    while not (found := rates.conclusion(search) if search.trials else None):
        margins = margins_at(lr := rates.next_rate(search, [], first) if search.trials else 0)
        quantiles = np.quantile(margins, np.linspace(1, 0, rates.QUANTILES)).tolist()
        search.trials.append(Trial(lr=lr, forget_acc=100 * np.mean(margins > 0), margins=quantiles))
        search.made += lr > 0
    return *found, search.made


@pytest.mark.parametrize("first", [1e-7, 3e-5, 1e-3])
@pytest.mark.parametrize("target", [90, 50, 10])
def test_the_search_finds_a_narrow_window_from_any_start(first, target):
    def margins_at(lr):
        return np.linspace(4, 8, 200) - min(50, math.expm1(min(lr / 1e-5, 9)))

    outcome, lr, made = searched(margins_at, target, first)
    assert outcome == "matched" and abs(100 * np.mean(margins_at(lr) > 0) - target) <= 2 and made <= 9


def test_a_jump_is_no_match():
    outcome, lr, _ = searched(lambda lr: np.linspace(-1, 9, 200) - 1e4 * lr - 7 * (lr > 2e-5), 50, 1e-5)
    assert outcome in ("jumps over", "out of reach") and lr == pytest.approx(2e-5, rel=0.5)


def test_each_order_and_seed_is_matched_by_an_ordinary_run(tmp_path, monkeypatch):
    runs = compare(**FROZEN, match_forget=40, seeds="0,1")
    assert all(run.match.matched and abs(run.final.forget_train_acc - 40) <= 2 for run in runs)
    assert len({run.spec.lr for run in runs}) > 2 and np.mean([run.match.trials for run in runs]) <= 5
    assert [(group.label, len(group.runs)) for group in series.group(runs)][1] == ("Low → High", 2)
    assert library.with_matches(library.runs([run.id for run in runs])) == runs
    assert library.local_table().match_forget.tolist() == [40] * 6

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (SHORT | FROZEN).items()]
    printed = CliRunner().invoke(cli, ["run", *flags, "--match-forget=40", "--json"]).stdout.splitlines()
    for line, run in zip(map(json.loads, printed), runs[:3], strict=True):
        assert (line["id"], line["lr"], line["match_forget"], line["matched"]) == (run.id, run.spec.lr, 40, True)
        assert line["trials"] == run.match.trials > 0
    assert re.search(
        r"High → Low acts like Random at [\d.]+ times",
        CliRunner().invoke(cli, ["run", *flags, "--match-forget=40"]).stdout,
    )

    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "another"))
    (again,) = compare(**FROZEN | {"lr": catalog.format_exact(runs[5].spec.lr)}, order="high-low", seeds=1)
    assert (again.id, again.final, again.match) == (runs[5].id, runs[5].final, None)


def test_the_api_searches_without_looking_at_the_test_split(problem):
    x, y = problem.test.tensors()
    asked = SHORT | FROZEN | {"forget_class": 3, "proxy": "loss", "order": "high-low", "match_forget": 50}
    real, blind = (explorer.compare(problem.model, problem.train.tensors(), (t, y), **asked) for t in (x, x.flip(0)))
    assert real.runs.lr.tolist() == blind.runs.lr.tolist() and real.runs.matched.all() and "equal" in real.figures
    assert real.runs.retain_test_acc[0] > 50 > blind.runs.retain_test_acc[0]


def test_where_the_statistics_alone_pass_the_target_nothing_is_called_a_match():
    (run,) = compare(order="random", batch_size=4, match_forget=80)
    assert (run.spec.lr, run.summary()["matched"], run.match.trials) == (0, False, 1)
    assert "statistics alone already pass the target" in results_table.warnings([run])[0]
    assert results_table.table([run]).Matched.tolist() == ["–", "no"]
    assert wording.sentence(matched_forgetting.verdict(matched_forgetting.curves([run]), 80)).startswith("Cannot tell")


def test_auto_gives_all_orders_the_rate_that_halves_random_and_collapse_is_called_so():
    runs = compare(**FROZEN | {"lr": "auto"})
    assert len({run.spec.lr for run in runs}) == 1 and runs[0].final.forget_train_acc == pytest.approx(50, abs=2)
    assert not any(run.collapsed for run in runs) and not results_table.warnings(runs)
    ruined = compare(**FROZEN | {"lr": 0.05}, order="random")
    assert ruined[0].final.retain_test_acc < 25 and library.local_table().collapsed.sum() == 1
    assert re.search("Random collapsed .* set it to auto", results_table.warnings(ruined)[0])
    assert ablation_sentence(ruined).startswith("The model collapsed")


def test_a_sweep_over_targets_audits_the_runs_that_it_finds(tmp_path):
    text = "batchnorm = 'frozen'\nbatch_size = 16\nepochs = 1\norder = 'random'\n"
    (path := tmp_path / "s.toml").write_text(
        text + "[[grid]]\nmatch_forget = 70\n[[grid]]\nmatch_forget = 30\naudit = true"
    )
    runs = {run.target: run for asked in sweepfile.read(path).requests for run in perform(asked)}
    assert (
        runs[70].spec.lr < runs[30].spec.lr
        and library.audit(runs[30].id).unlearned.as_dict() == runs[30].final.as_dict()
    )
    plan = json.loads(CliRunner().invoke(cli, ["sweep", str(path), "--dry-run", "--json"]).stdout)
    assert (plan["runs"], plan["to_do"]) == (2, 0)


def visited(run):
    return [visit.batches for visit in local.visits([run.id])]


def test_the_control_orders_change_one_thing_each():
    random, low_high, batches, again = compare(order="random,low-high,shuffled-batches,reshuffled", epochs=2)
    assert sorted(visited(batches)[0]) == sorted(visited(low_high)[0]) and visited(batches) != visited(low_high)
    first, second = visited(again)
    assert (
        [first] == visited(random)
        and first != second
        and sorted(np.concatenate(first)) == sorted(np.concatenate(second))
    )


def test_rescoring_sorts_by_the_loss_at_the_end_of_the_epoch_before(problem):
    given = FROZEN | {"lr": 1e-4, "order": "low-high", "proxy": "loss"}
    (one,), (two,) = compare(**given), compare(**given, epochs=2, rescore=True)
    problem.model.load_state_dict(tensors.load(weights.run_path(one.id))[0])
    x, y = problem.forget.tensors()
    losses = torch.nn.functional.cross_entropy(problem.model(x).double(), y, reduction="none")
    assert np.concatenate(visited(two)[1]).tolist() == problem.forget.ids[losses.argsort(stable=True)].tolist()
    assert visited(two)[0] == visited(one)[0] != visited(two)[1]


def test_clipping_makes_every_plain_step_as_long_as_rate_times_norm():
    given = {"optimizer": "sgd", "lr": 10, "batch_size": 200, "order": "random"}
    (clipped,), (free,) = compare(**given, clip_norm=1e-3), compare(**given)
    (step,) = local.steps([clipped.id])
    assert step.drift == pytest.approx(1e-2, rel=1e-3) and free.drift == pytest.approx(10 * step.grad_norm, rel=1e-3)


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
    line = next(trace for trace in go.Figure(charts.curves(drawn, 20)).data if trace.uid == "low-high")
    assert [x for x, y in zip(line.x, line.y, strict=True) if y is not None] == sorted(f for _, f, _ in ends if f)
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
        drawn = paths.plane(trajectories.seed_by_seed(trajectories.curves(lines, points)))["data"]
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
            t["name"]: dict(zip(t["x"], t["y"], strict=True)) for t in charts.curves(drawn, 50)["data"] if "uid" in t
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
