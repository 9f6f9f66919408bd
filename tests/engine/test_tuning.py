"""Tuning towards retraining: who gets it, what it may look at, and what it finds."""

import pytest
import torch
from support import CPU, compare, request

import explorer
from explorer.engine.search import trials, tuning
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options, sweepfile
from explorer.pieces.method import METHODS
from explorer.pieces.task_kinds import IMAGES, offered
from explorer.records.searches import Search
from explorer.spec.comparison import TUNING_TRIALS
from explorer.steps import finish
from explorer.store import comparisons, local

TUNED = {"lr": "tuned", "order": "random", "eval_points": 1}


def search_of(run, **given):
    settings = request(**TUNED | given).settings
    return comparisons.searches(settings, run.provenance.base)[settings.searches()[0].id]


def test_a_published_method_is_tuned_unless_its_strength_is_given():
    for name in {*offered(METHODS, IMAGES)} - {"ascent"}:
        assert options.resolve({"method": name}).tuned
        assert options.resolve(options.to_text(options.resolve({"method": name}))).tuned
    for given in ({"lr": 0.01}, {"lr": "auto"}, {"match_forget": 50}, {"schedule": "step-matched"}):
        assert not options.resolve({"method": "salun"} | given).tuned
    at_its_default = options.resolve({"method": "ssd", "param": "selection_weighting=10"})
    assert not at_its_default.tuned and options.resolve(options.to_text(at_its_default)) == at_its_default


def test_ascent_is_tuned_only_beside_another_method():
    def asked(*grids):
        return [request.settings.lr_as_asked for request in sweepfile.expand("", list(grids), options.resolve).requests]

    assert asked({"batchnorm": ["update", "frozen"]}) == [1e-5, "auto"]
    assert asked({}, {"method": "npo", "schedule": "step-matched"}, {"lr": 1e-3}) == ["tuned", "tuned", 1e-3]


@pytest.mark.parametrize("given", [{"method": "scrub", "epochs": 3}, {"method": "ssd", "batch_size": 64}, {}])
def test_a_tuned_method_forgets_the_class_as_retraining_does_and_keeps_the_rest(given):
    (run,) = compare(**TUNED | given, forget_class=7)
    search = search_of(run, **given, forget_class=7)
    assert run.final.forget_train_acc <= 5 and run.final.retain_test_acc > 90 and run.is_tuned
    assert 1 < len(search.trials) == run.match.trials <= TUNING_TRIALS and search.seed != run.spec.seed
    best = min((trial for trial in search.trials if trial.gap is not None), key=lambda trial: trial.gap)
    assert (run.spec.lr, run.spec.param) == (best.lr, best.param)


def test_ssd_changes_weights_where_its_published_setting_cannot():
    given = {"method": "ssd", "batch_size": 64, "forget": "3+5+8", "order": "random"}
    (published,), (tuned,) = compare(**given, param="selection_weighting=10"), compare(**given)
    assert published.changed_nothing and tuned.final.forget_train_acc < 50


def test_tuning_sees_no_test_image_and_no_retain_sample_that_a_table_reports(cnn, setup):
    train, (test, labels) = (
        (setup.splits.forget + setup.splits.retain.stratified(200)).tensors(),
        setup.splits.test.tensors(),
    )
    given = TUNED | {"forget_class": 3, "batch_size": 46, "batchnorm": "frozen", "proxy": "loss"}
    first = explorer.compare(cnn, train, (test, labels), **given)
    splits = first._by_original[0].setup.splits.with_retain_samples_to_use()

    def rate_without(rows):
        inputs = train[0].index_fill(0, torch.as_tensor(rows), 0)
        with pytest.warns(UserWarning, match="near chance"):
            return explorer.compare(cnn, (inputs, train[1]), (0 * test, labels), **given).runs.lr[0]

    assert rate_without(splits.retain_sample.ids) == first.runs.lr[0] != rate_without(splits.unreported_retain.ids)


def test_without_a_retrained_model_forgotten_samples_aim_at_the_accuracy_on_unseen_ones(workspaces):
    setup = finish(workspaces.get(options.resolve({"model": "vit-micro", "forget": "8:50%"}), CPU)).setup
    target = finish(tuning.estimate_retrained(setup, setup.splits.retain_sample))
    on_test_eights = finish(setup.original.evaluate()).evaluation.per_class[8]
    assert target.forget.accuracy == pytest.approx(on_test_eights) and target.retain.accuracy > on_test_eights


def test_tuning_that_was_cut_short_repeats_no_trial(monkeypatch):
    asked, ascents, ascend = request(**TUNED, batchnorm="frozen"), [], trials.unlearn
    monkeypatch.setattr(trials, "unlearn", lambda *given, **more: ascents.append(given[1].lr) or ascend(*given, **more))
    task = execute(asked, Workspaces(), CPU)
    next(event for event in task if isinstance(event, Search) and len(event.trials) == 2)
    task.close()
    finish(execute(asked, Workspaces(), CPU))
    (stored,) = local.matching(Search)
    assert ascents == [trial.lr for trial in stored.trials] and len(ascents) > 2
