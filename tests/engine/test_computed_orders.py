"""The optimized and the adversarial order."""

import io
import weakref
from functools import partial
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from support import CPU, command, json_lines, perform, request
from torch import nn
from torch.func import functional_call
from torch.nn import functional as F

import explorer
from explorer.engine.models.adapter import make_dropout
from explorer.engine.search import trials
from explorer.engine.trainer import Objective, Term
from explorer.errors import UserError
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options, sweepfile
from explorer.records.searches import Search
from explorer.records.trajectories import Visit
from explorer.spec.comparison import RateSearch
from explorer.steps import finish
from explorer.store import bundles, library, local
from explorer.tasks.images.order_search import ascent_path, order
from explorer.tasks.images.order_search.ascent_path import AscentPath
from explorer.tasks.images.order_search.assignment import reassign
from explorer.tasks.images.order_search.order_objective import make_objective
from explorer.tasks.images.order_search.visit_costs import VisitCosts, visit_costs

SMALL = {"model": "vit-micro", "batch_size": 16, "eval_points": 1, "ascent_dropout": False, "lr": 3e-3}


def toy(forget_size, seed=0):
    """Three overlapping blobs, and a smooth network that has learnt them, in float64."""
    torch.manual_seed(seed)
    labels = torch.arange(600) % 3
    inputs = (torch.randn(600, 4) + 1.6 * F.one_hot(labels, 4)).double()
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)).double()
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        F.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    known = (labels == 0) & (model(inputs).argmax(1) == 0)
    kept = (labels > 0) | (known & (known.cumsum(0) <= forget_size))
    return model, (inputs[kept], labels[kept]), (inputs[:90], labels[:90])


def setup_and_spec(model, train, test, **given):
    result = explorer.compare(
        model, train, test, forget_class=0, order="low-high", proxy="loss", eval_points=1, **given
    )
    setup = result._by_original[0].setup
    return setup.with_splits(setup.splits.with_retain_samples_to_use()), result._by_original[0].runs()[0].spec


@pytest.mark.parametrize(
    "given",
    [
        {"optimizer": "sgd", "batch_size": 1},
        {"optimizer": "sgd-momentum", "batch_size": 3, "epochs": 2},
        {"optimizer": "sgd-momentum", "batch_size": 2, "ascent_dropout": True},
    ],
)
def test_the_costs_are_what_autograd_gives_through_the_whole_unrolled_run(given, monkeypatch):
    monkeypatch.setattr(ascent_path, "MAX_CHECKPOINTS", 2)
    model, train, test = toy(7)
    setup, spec = setup_and_spec(model, train, test, lr=0.15, **given)
    places, (inputs, labels) = np.array([3, 0, 6, 2, 5, 1, 4]), setup.splits.forget.tensors()
    path, retain = AscentPath(setup, spec, places), setup.splits.unreported_retain
    loss = Objective([Term(retain)], 0, (0,))
    found = finish(visit_costs(path, partial(path.gradient, objective=loss), setup.splits.forget, places, 4, 99, 1e-7))

    # Every sample is at every place, with a weight that is 1 only at its own.
    presence = torch.eye(7).double()[places].requires_grad_()
    weights = {name: value.detach().requires_grad_() for name, value in model.named_parameters()}
    velocity, momentum, step = dict.fromkeys(weights, 0), 0.9 * (spec.optimizer == "sgd-momentum"), 0
    for _ in range(spec.epochs):
        for batch in torch.arange(7).split(spec.batch_size):
            step += 1
            masks = make_dropout(0.5 * spec.ascent_dropout, spec.seed, step, 2)(torch.ones(len(batch), 8).double())
            hidden, total = F.linear(inputs, weights["0.weight"], weights["0.bias"]).tanh(), 0
            for place, mask in zip(batch, masks, strict=True):
                logits = F.linear(hidden * mask, weights["2.weight"], weights["2.bias"])
                total += presence[:, place] @ F.cross_entropy(logits, labels, reduction="none") / len(batch)
            for name, gradient in zip(
                weights, torch.autograd.grad(total, [*weights.values()], create_graph=True), strict=True
            ):
                velocity[name] = momentum * velocity[name] + gradient
            weights = {name: weights[name] + spec.lr * velocity[name] for name in weights}
    retain_inputs, retain_labels = retain.tensors()
    (expected,) = torch.autograd.grad(
        F.cross_entropy(functional_call(model, weights, retain_inputs), retain_labels), presence
    )
    np.testing.assert_allclose(found.costs, expected[:, places], rtol=1e-4, atol=1e-6 * expected.abs().max().item())


def test_memory_grows_with_the_logarithm_of_the_steps(monkeypatch):
    setup, spec = setup_and_spec(*toy(8), lr=1e-4, batch_size=1)
    alive, new_state = weakref.WeakValueDictionary(), ascent_path.State

    def counted(*fields):
        alive[object()] = state = new_state(*fields)
        return state

    def visit(before, after):
        visits.append((before.step, after.step, len(alive)))
        yield from ()

    monkeypatch.setattr(ascent_path, "State", counted)
    visits = []
    finish(AscentPath(setup, spec.replace(epochs=50), np.arange(8)).walk_backwards(visit))
    assert [each[:2] for each in visits] == [(step - 1, step) for step in range(400, 0, -1)]
    assert max(each[2] for each in visits) <= 3 * 8 + 1  # three levels of eight pieces, and the start


def test_an_assignment_reaches_its_aim_and_no_single_move_promises_much_of_it():
    costs, places = np.random.RandomState(0).randn(40, 40) / 40, np.arange(40)
    costs[3, 30] = -50
    new = finish(reassign(VisitCosts(costs, np.ones((40, 40))), places, 0.4))
    changes = costs[places, new] - np.diag(costs)
    assert sorted(new) == list(places) and -0.6 < changes.sum() <= -0.4 and abs(changes).max() <= 0.1


@pytest.mark.parametrize("seed", [0, 2])
def test_the_search_ends_near_the_best_and_the_worst_of_all_orders_of_six_samples(seed):
    """Batches of two leave 90 different orders. Each is judged at exactly the same forgetting."""
    setup, spec = setup_and_spec(*toy(6, seed), lr=0.1, batch_size=2, optimizer="sgd")
    objective = finish(make_objective(setup))

    def error_and_rate(places):
        def attempt(lr):
            return finish(trials.unlearn(setup, spec.replace(lr=lr), places, to_the_end=True))

        lr = brentq(lambda lr: objective.forget.of(attempt(lr).forget) - 0.66, 0.1, 1, rtol=1e-3)
        return finish(objective.retain_error(attempt(lr).model)), lr

    orders = {tuple(np.array(places) // 2): np.array(places) for places in permutations(range(6))}
    judged = {batches: error_and_rate(places) for batches, places in orders.items()}
    ranked = sorted(judged, key=judged.get)
    starts = [order.Start("random", orders[ranked[45]], judged[ranked[45]][1])]
    best, worst = (
        finish(order.find_order(setup, RateSearch(spec.replace(order=name), 34, rounds=12), starts, None)).found
        for name in ("optimized", "adversarial")
    )
    assert ranked.index(tuple(best.places // 2)) < 9 and ranked.index(tuple(worst.places // 2)) >= 81


def test_both_orders_from_the_command_to_a_replay_an_audit_and_a_bundle(tmp_path, monkeypatch, worker):
    flags = "--model", "vit-micro", "--batch-size", 16, "--epochs", 1, "--eval-points", 1, "--json"
    orders = "random,low-high,high-low,optimized,adversarial"
    lines = json_lines(command("run", *flags, "--order", orders, "--order-rounds", 3))
    assert [line["order_rounds"] for line in lines] == [None] * 3 + [3] * 2
    assert all(line["matched"] and abs(line["final"]["forget_train_acc"] - 10) <= 2 for line in lines)
    *given, best, worst = runs = library.with_matches(library.runs([line["id"] for line in lines]))
    assert best.final.retain_test_acc > max(run.final.retain_test_acc for run in given)
    for run, sign in ((best, 1), (worst, -1)):
        found = library.found_order(run)
        gains = -sign * np.diff([each.retain_error for each in found.rounds])
        assert [each.kept for each in found.rounds[1:]] == list(gains > 0) and gains.min() >= 0
        assert found.rounds[-1].retain_test_acc == run.final.retain_test_acc
        assert np.concatenate(local.rows(Visit, [run.id])[0].batches).tolist() == found.samples
    assert library.found_order(best).rounds[0].retain_error < library.found_order(worst).rounds[0].retain_error
    scores = library.scores(best.spec, best.provenance.base).values
    by_rank = np.corrcoef(np.argsort(np.argsort(scores)), library.found_order(best).places)[0, 1]
    assert library.found_order(best).correlations["mc-dropout"] == pytest.approx(by_rank)
    assert json_lines(command("run", *flags, "--order", orders, "--order-rounds", 3)) == lines

    command("export", best.id, "--samples", "--output", tmp_path / "order.csv")
    (again,) = json_lines(
        command("run", *flags, "--scores", tmp_path / "order.csv", "--order", "low-high", "--lr", best.spec.lr)
    )
    assert (again["drift"], again["final"]["retain_test_acc"]) == (best.drift, best.final.retain_test_acc)
    monkeypatch.setattr("explorer.store.weights.is_intact", lambda _: False)
    perform(request("weights").model_copy(update={"settings": best.spec.comparison()}))
    assert explorer.store.weights.repeat(best.id).exact

    bundles.write(file := io.BytesIO(), runs)
    found = library.found_order(best)
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "elsewhere"))
    assert library.found_order(library.runs(bundles.import_bundle(bundles.read(file)).ids)[3]) == found


def test_a_search_that_was_cut_short_goes_on_from_its_last_round():
    asked = request(**SMALL, order="optimized", order_rounds=2)
    for event in (task := execute(asked, Workspaces(), CPU)):
        if isinstance(event, Search) and event.found and len(event.found.rounds) == 2:
            task.close()
    (stored,) = [search for search in local.matching(Search) if search.found]
    stored.found.start = "reshuffled"  # which no new search would start from
    local.write([stored])
    (run,) = perform(asked)
    assert (library.found_order(run).start, len(library.found_order(run).rounds)) == ("reshuffled", 3)
    resumed = library.found_order(run)
    local.delete_keyed([stored.id])
    (whole,) = perform(asked)
    assert (library.found_order(whole).rounds, whole.final, whole.match) == (resumed.rounds, run.final, run.match)


def test_the_search_sees_no_sample_on_which_accuracy_is_reported():
    model, (inputs, labels), test = toy(40)
    given = {"forget_class": 0, "order": ["random", "optimized"], "batch_size": 8, "order_rounds": 3, "eval_points": 1}
    first = explorer.compare(model, (inputs, labels), test, **given)
    reported = first._by_original[0].setup.splits.with_retain_samples_to_use().retain_sample.ids
    inputs[reported] = 0
    second = explorer.compare(model, (inputs, labels), (-test[0], test[1]), **given)
    one, other = (each.samples.query("order == 'optimized'")["sample"].tolist() for each in (first, second))
    assert one == other and first.runs.retain_train_n.tolist() == [400, 200]
    assert first.runs.retain_train_acc[1] > second.runs.retain_train_acc[1] + 20
    assert any(each.kept for each in first._by_original[0].found_order(first._by_original[0].runs()[1]).rounds[1:])
    assert "range" in first.figures and library.found_order(library.runs(first.save("Own"))[1])


def test_a_computed_order_implies_a_target_and_frozen_statistics(tmp_path):
    implied = options.resolve({"order": "optimized", "lr": "auto"})
    assert (implied.match_forget, implied.batchnorm, implied.auto_lr) == (10, "frozen", False)
    assert options.resolve({"order": "adversarial", "forget": "10%"}).match_forget == 90
    (tmp_path / "s.toml").write_text("order = 'random, optimized'\norder_rounds = [2, 4]")
    assert [run.order for run in sweepfile.read(tmp_path / "s.toml").runs()] == ["random", "optimized", "optimized"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"method": "finetune"}, "no order can change"),
        ({"method": "ssd"}, "no learning rate"),
        ({"stop_forget": 5}, "stopping rule"),
        ({"rescore": True}, "rescoring"),
        ({"forget": "3 then 5"}, "together"),
        ({"batch_size": 138}, "one batch"),
        ({"order_rounds": 0}, "order rounds"),
    ],
)
def test_what_the_search_cannot_follow_is_refused_with_the_reason(given, reason):
    with pytest.raises(UserError, match=reason):
        options.resolve({"order": "random,adversarial"} | given)


def test_the_search_starts_from_the_best_of_its_own_seeds_orders():
    model, train, test = toy(24)
    given = {"forget_class": 0, "proxy": "loss", "batch_size": 2, "match_forget": 50, "order_rounds": 1}
    result = explorer.compare(model, train, test, order="random,low-high,high-low,optimized", seeds="0-2", **given)
    setup = result._by_original[0].setup
    objective = finish(make_objective(setup.with_splits(setup.splits.with_retain_samples_to_use())))
    runs, models = result._by_original[0].runs(), result._by_original[0].models
    errors = {run.id: finish(objective.retain_error(models[run.id])) for run in runs if not run.spec.found_order}
    best = [min(errors[run.id] for run in runs if run.id in errors and run.spec.seed == seed) for seed in range(3)]
    computed = sorted((run for run in runs if run.spec.found_order), key=lambda run: run.spec.seed)
    assert [result._by_original[0].found_order(run).rounds[0].retain_error for run in computed] == pytest.approx(best)
    assert len(set(best)) > 1  # so another seed's shuffle would have been a better start for some
