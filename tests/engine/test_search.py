"""The search for a learning rate, and the controls."""

import json
import math
import re
import shutil

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support import SHORT, compare, perform

import explorer
from explorer.analysis import matched_forgetting, series
from explorer.cli import cli
from explorer.engine.search import auto_rate, next_rate
from explorer.parsing import sweepfile
from explorer.records.searches import Search, Trial
from explorer.records.trajectories import Step, Visit
from explorer.spec import catalog
from explorer.steps import finish
from explorer.store import library, local, tensors, weights
from explorer.wording import matched_forgetting as wording
from explorer.wording import results_table
from explorer.wording.batchnorm_ablation import ablation_sentences

FROZEN = {"batchnorm": "frozen", "optimizer": "adam", "lr": 1e-5}


def searched(margins_at, target, first):
    """A search over a made-up model, given its forget samples' margins at each rate."""
    search = Search(order="random", seed=0, target=target, tolerance=2, trials=[], made=0)
    while not (found := next_rate.conclusion(search) if search.trials else None):
        margins = margins_at(lr := next_rate.next_rate(search, [], first) if search.trials else 0)
        quantiles = np.quantile(margins, np.linspace(1, 0, next_rate.QUANTILES)).tolist()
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


def test_the_api_searches_without_looking_at_the_test_split(cnn, setup):
    x, y = setup.splits.test.tensors()
    asked = SHORT | FROZEN | {"forget_class": 3, "proxy": "loss", "order": "high-low", "match_forget": 50}
    real, blind = (explorer.compare(cnn, setup.splits.train.tensors(), (t, y), **asked) for t in (x, x.flip(0)))
    assert real.runs.lr.tolist() == blind.runs.lr.tolist() and real.runs.matched.all() and "equal" in real.figures
    assert real.runs.retain_test_acc[0] > 50 > blind.runs.retain_test_acc[0]


def test_where_the_statistics_alone_pass_the_target_nothing_is_called_a_match():
    (run,) = compare(order="random", batch_size=4, match_forget=80)
    assert (run.spec.lr, run.summary()["matched"], run.match.trials) == (0, False, 1)
    assert "statistics alone pass the target" in results_table.warnings([run])[0]
    assert results_table.table([run]).Matched.tolist() == ["–", "no"]
    verdict = matched_forgetting.verdict(matched_forgetting.curves([run]), 80)
    assert wording.sentence(verdict).startswith("The orders cannot be compared at 80%")


def test_auto_gives_all_orders_the_rate_that_halves_random_and_collapse_is_called_so():
    runs = compare(**FROZEN | {"lr": "auto"})
    assert len({run.spec.lr for run in runs}) == 1 and runs[0].final.forget_train_acc == pytest.approx(50, abs=2)
    assert not any(run.collapsed for run in runs) and not results_table.warnings(runs)
    ruined = compare(**FROZEN | {"lr": 0.05}, order="random")
    assert ruined[0].final.retain_test_acc < 25 and library.local_table().collapsed.sum() == 1
    assert re.search("Random collapsed .* set it to auto", results_table.warnings(ruined)[0])
    assert ablation_sentences(ruined)[0].startswith("The model collapsed")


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
    return [visit.batches for visit in local.rows(Visit, [run.id])]


def test_the_control_orders_change_one_thing_each():
    random, low_high, batches, again = compare(order="random,low-high,shuffled-batches,reshuffled", epochs=2)
    assert sorted(visited(batches)[0]) == sorted(visited(low_high)[0]) and visited(batches) != visited(low_high)
    first, second = visited(again)
    assert (
        [first] == visited(random)
        and first != second
        and sorted(np.concatenate(first)) == sorted(np.concatenate(second))
    )


def test_rescoring_sorts_by_the_loss_at_the_end_of_the_epoch_before(cnn, setup):
    given = FROZEN | {"lr": 1e-4, "order": "low-high", "proxy": "loss"}
    (one,), (two,) = compare(**given), compare(**given, epochs=2, rescore=True)
    cnn.load_state_dict(tensors.load(weights.run_path(one.id))[0])
    x, y = setup.splits.forget.tensors()
    losses = torch.nn.functional.cross_entropy(cnn(x).double(), y, reduction="none")
    assert np.concatenate(visited(two)[1]).tolist() == setup.splits.forget.ids[losses.argsort(stable=True)].tolist()
    assert visited(two)[0] == visited(one)[0] != visited(two)[1]


def test_clipping_makes_every_plain_step_as_long_as_rate_times_norm():
    given = {"optimizer": "sgd", "lr": 10, "batch_size": 200, "order": "random"}
    (clipped,), (free,) = compare(**given, clip_norm=1e-3), compare(**given)
    (step,) = local.rows(Step, [clipped.id])
    assert step.drift == pytest.approx(1e-2, rel=1e-3) and free.drift == pytest.approx(10 * step.grad_norm, rel=1e-3)


def weak_model(cnn, bias):
    """The small CNN, made so wary of the digit 3 that it gets only some of them right."""
    cnn[-1].bias.data[3] -= bias
    return cnn


@pytest.mark.parametrize("share", [0.55, 0.3, 0.04])
def test_auto_forgets_something_on_a_model_that_starts_near_or_below_its_target(setup, cnn, share):
    margins = finish(setup.original.predict_forget_set()).margins
    model, splits = weak_model(cnn, np.quantile(margins, 1 - share)), setup.splits
    given = {"order": "random", "batchnorm": "frozen", "proxy": "loss", "eval_points": 1}
    result = explorer.compare(model, splits.train.tensors(), splits.test.tensors(), forget_class=3, **given)
    run = result.runs.iloc[0]
    assert run.status == "done" and run.original_forget_train_acc == pytest.approx(100 * share, abs=1)
    assert run.forget_train_acc == pytest.approx(50 * share, abs=2.5) and run.retain_test_acc > 90
    assert run.forget_train_acc < run.original_forget_train_acc


def test_auto_says_why_when_no_rate_can_forget(setup, cnn):
    def flat_loss(logits, _labels):
        return 0 * logits.sum()

    data, given = setup.splits.test.tensors(), {"forget_class": 3, "order": "random", "batchnorm": "frozen"}
    with pytest.raises(ValueError, match=r"No learning rate was found that forgets anything.*does not fall from"):
        explorer.compare(cnn, data, data, method=flat_loss, **given)
    with pytest.raises(ValueError, match="gets none of the forget set right"):
        explorer.compare(weak_model(cnn, 100), data, data, **given)


def test_auto_never_settles_for_a_trial_that_diverged_or_changed_nothing():
    trials = [Trial(lr=0, forget_acc=100), Trial(lr=1, forget_acc=99), Trial(lr=2, forget_acc=0), Trial(lr=3)]
    assert auto_rate.nearest_that_forgets(trials, 50, original=100) == 2
    with pytest.raises(ValueError, match=r"up to 1, .* and at 3 the model diverges"):
        auto_rate.nearest_that_forgets([*trials[:2], trials[3]], 50, original=100)


def test_what_a_home_holds_changes_no_match_and_no_computed_order(home, tmp_path, monkeypatch):
    def outcomes():
        runs = compare(**given, order="high-low,optimized", order_rounds=1, seeds=[1])
        return [(run.id, run.final, run.match) for run in runs]

    given = {"model": "vit-micro", "batch_size": 46, "eval_points": 1, "match_forget": 30}
    fresh = shutil.copytree(home, tmp_path / "fresh")
    compare(**given | {"match_forget": 60, "lr": 0.1}, order="high-low", seeds=[1])
    compare(**given | {"lr": 1e-6}, order="random", seeds="5,4,3,2")
    in_a_used_home = outcomes()
    monkeypatch.setenv("EXPLORER_HOME", str(fresh))
    assert outcomes() == in_a_used_home


def test_a_longer_search_for_an_order_leaves_the_shorter_ones_run_as_it_was():
    given = {"model": "vit-micro", "batch_size": 69, "eval_points": 1, "order": "adversarial"}
    (short,), (long,) = (compare(**given, order_rounds=rounds) for rounds in (1, 2))
    listed = {run.id: run.match for run in library.local_runs()}
    assert listed == {short.id: short.match, long.id: long.match} and short.match.order_rounds == 1
