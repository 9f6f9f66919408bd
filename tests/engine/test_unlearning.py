import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CPU, SHORT, compare, perform, request
from torch import nn

import explorer
from explorer.engine.runtime import devices
from explorer.engine.unlearning import Unlearning
from explorer.errors import UserError
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.pieces.order import ORDERS
from explorer.pieces.task_kinds import IMAGES, offered
from explorer.records.trajectories import Point, Step
from explorer.spec import catalog
from explorer.spec.settings import DataSizes
from explorer.steps import finish
from explorer.store import library, tensors, weights
from explorer.tasks.images import batchnorm


def final_weights(run):
    return tensors.load(weights.run_path(run.id))[0]


def flat(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


@pytest.mark.parametrize("optimizer", offered(catalog.OPTIMIZERS, IMAGES))
def test_ascent_equals_the_update_rule_written_by_hand_in_float64(optimizer):
    stream = np.random.RandomState(0)
    x, y, start = stream.randn(21, 4), np.arange(21) % 3, stream.randn(3, 4)
    model = nn.Linear(4, 3, bias=False).double()
    model.weight.data = torch.tensor(start)
    settings = {"lr": 0.05, "batch_size": 3, "epochs": 2, "optimizer": optimizer, "ascent_dropout": False}
    result = explorer.compare(
        model, (x, y), (x, y), forget_class=1, proxy=lambda _, x, y: x[:, 0], order="high-low", device="cpu", **settings
    )

    forget = x[y == 1][np.argsort(-x[y == 1][:, 0])]
    theta, first, second, expected = start, 0, 0, []
    for step, batch in enumerate([forget[:3], forget[3:6], forget[6:]] * 2, 1):  # the short last batch is kept
        p = np.exp(batch @ theta.T) / np.exp(batch @ theta.T).sum(1, keepdims=True)
        g = (p - np.eye(3)[1]).T @ batch / len(batch)
        first, second = 0.9 * first + g, 0.999 * second + 0.001 * g**2
        adam = 0.1 * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
        theta = theta + 0.05 * {"sgd": g, "sgd-momentum": first, "adam": adam}[optimizer]
        expected.append([-np.log(p[:, 1]).mean(), np.linalg.norm(g), np.linalg.norm(theta - start)])
    np.testing.assert_allclose(result.models["high-low", 0].weight.detach(), theta, rtol=1e-10)
    np.testing.assert_allclose(result.steps[["loss", "grad_norm", "drift"]], expected, rtol=1e-10)


def test_ascent_with_batchnorm_equals_a_plain_training_mode_loop(cnn, setup):
    """Both in float64: in float32, rounding can flip a ReLU on one side."""
    given = SHORT | {"order": "random", "ascent_dropout": False, "optimizer": "sgd", "lr": 1e-3, "bn_momentum": 0.3}
    splits = setup.splits.train.tensors(), setup.splits.live_test.tensors()
    result = explorer.compare(copy.deepcopy(cnn).double(), *splits, forget_class=3, device="cpu", **given)

    plain = copy.deepcopy(cnn).double().train()
    for layer in plain.modules():
        layer.momentum = 0.3
    x, y = setup.splits.forget.tensors()
    for rows in torch.tensor(np.random.RandomState(0).permutation(len(y))).split(16):
        plain.zero_grad()
        nn.functional.cross_entropy(plain(x[rows].double()), y[rows]).backward()
        for parameter in plain.parameters():
            parameter.data += 1e-3 * parameter.grad
    assert (flat(plain) - flat(cnn)).norm() > 0.01
    torch.testing.assert_close(result.models["random", 0].state_dict(), plain.state_dict(), rtol=1e-9, atol=1e-11)


def test_one_full_batch_gives_the_same_result_in_any_order():
    first, *others = compare(batch_size=1000, lr=1e-2, ascent_dropout=False)
    assert first.drift > 0.05
    for other in others:  # only the order of summation differs
        torch.testing.assert_close(final_weights(other), final_weights(first), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("optimizer", offered(catalog.OPTIMIZERS, IMAGES))
def test_rate_zero_with_frozen_statistics_changes_nothing(cnn, optimizer):
    (run,) = compare(lr=0, batchnorm="frozen", order="high-low", optimizer=optimizer)
    assert run.final == run.original and run.drift == 0
    assert tensors.digest(final_weights(run)) == tensors.digest(cnn.state_dict())


def test_the_same_spec_gives_the_same_numbers_alone_or_in_company(home, tmp_path, monkeypatch):
    together = compare(seeds="0,1")[-1]
    bits, steps = tensors.digest(final_weights(together)), library.table(Step, [together.id])
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "empty"))  # so the base is trained again, too
    (alone,) = compare(seeds="1", order="high-low")
    assert (alone.id, alone.final, tensors.digest(final_weights(alone))) == (together.id, together.final, bits)
    assert library.table(Step, [alone.id]).equals(steps)


@pytest.mark.parametrize("rule", [{}, {"stop_forget": 90}])
def test_how_often_a_run_is_watched_does_not_change_its_end(rule):
    rare, often = (compare(order="random", batch_size=4, eval_points=n, **rule)[0] for n in (1, 35))
    assert len(library.table(Point, [rare.id])) == 2 < len(library.table(Point, [often.id]))
    assert rare.steps == often.steps
    assert tensors.digest(final_weights(rare)) == tensors.digest(final_weights(often))


def test_the_defaults_set_the_orderings_clearly_apart():
    random, low_high, high_low = perform(request(**dict.fromkeys(("batch_size", "epochs", "eval_points", "lr"))))
    assert high_low.final.forget_train_acc <= random.final.forget_train_acc < low_high.final.forget_train_acc
    assert low_high.final.forget_test_acc > high_low.final.forget_test_acc + 15


def test_orderings_advance_together_from_step_zero():
    events = list(execute(request(), Workspaces(), CPU))
    assert [event.step for event in events if isinstance(event, Step)] == [n for n in range(1, 10) for _ in range(3)]
    assert [event.step for event in events if isinstance(event, Point)] == [n for n in (0, 3, 6, 9) for _ in range(3)]


def test_orderings_take_turns_where_memory_is_short(monkeypatch):
    monkeypatch.setattr(devices, "free_memory", lambda _: 1)
    events = execute(request(batchnorm="frozen"), Workspaces(), CPU)
    assert [event.step for event in events if isinstance(event, Step)] == [*range(1, 10)] * 3


def test_final_figures_match_a_direct_count(cnn, setup):
    (run,) = compare(order="high-low", batch_size=4)
    model = copy.deepcopy(cnn)
    model.load_state_dict(final_weights(run))
    x, y = setup.splits.test.tensors()
    guesses = model(x).argmax(1)
    assert run.final.per_class == pytest.approx(
        [100 * (guesses[y == c] == c).double().mean().item() for c in range(10)]
    )
    assert run.final.retain_test_acc == pytest.approx(100 * (guesses == y)[y != 3].double().mean().item())
    assert run.final.predicted == guesses[y == 3].bincount(minlength=10).tolist()
    assert run.drift == pytest.approx((flat(model) - flat(cnn)).norm().item(), rel=1e-4)


def test_the_sketch_keeps_lengths_and_is_linear(setup):
    def moved(scale):
        model, stream = setup.original.model.copy(), torch.Generator().manual_seed(0)
        for parameter in model.parameters:
            parameter.data += scale * torch.rand(parameter.shape, generator=stream)
        return model

    once, twice = (np.array(setup.original.displacement.sketch(moved(scale))) for scale in (0.1, 0.2))
    np.testing.assert_allclose(twice, 2 * once, atol=1e-3)
    assert np.linalg.norm(once) == pytest.approx(setup.original.displacement.drift(moved(0.1)).item(), rel=0.3)


def test_a_diverged_run_keeps_its_finite_trajectory():
    (run,) = compare(lr=1e6, batchnorm="frozen", order="high-low", batch_size=4)
    steps = library.table(Step, [run.id])
    assert (run.status, run.final, run.drift) == ("diverged", None, None)
    assert 0 < run.steps == len(steps) < 35
    assert np.isfinite(steps[["loss", "grad_norm", "drift"]].to_numpy(float)).all()


@pytest.mark.parametrize(
    ("rule", "name", "lr"), [({"stop_forget": 60}, "forget target", 1e-4), ({"stop_retain": 90}, "retain floor", 3e-3)]
)
def test_stopping_rules_end_a_run_on_training_accuracy(rule, name, lr):
    (run,) = compare(order="random", batch_size=4, epochs=3, lr=lr, **rule)
    assert run.stopped_by == name and run.steps < 105
    assert run.final.forget_train_acc <= 60 if "stop_forget" in rule else run.final.retain_train_acc < 93
    assert library.table(Point, [run.id]).step.max() == run.steps


def test_a_batch_of_one_works_whether_asked_for_or_left_over():
    assert [compare(order="random", batch_size=size, lr=1e-6)[0].steps for size in (1, 137)] == [138, 2]


@pytest.mark.parametrize("size", [1, 137])
def test_a_batch_of_one_on_a_1x1_map_is_refused_before_any_training(home, size):
    before = set(home.glob("bases/*"))
    with pytest.raises(UserError, match=r"1×1.*Freeze BatchNorm"):
        compare(model="resnet18", batch_size=size)
    assert set(home.glob("bases/*")) == before


def change_after_two_full_batches(setup):
    spec = request(batch_size=138, batchnorm="frozen", lr=1e-2, epochs=2).run
    finish((unlearning := Unlearning(setup, spec, np.zeros(138))).fit())
    return flat(unlearning.model.module) - flat(setup.original.model.module)


def test_splitting_a_large_batch_is_exact(setup, cnn, monkeypatch):
    whole, sizes = change_after_two_full_batches(setup), []
    monkeypatch.setattr(devices, "activation_budget", lambda _: 10 * setup.memory.sample_bytes)
    cnn.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    assert (change_after_two_full_batches(setup) - whole).norm() < 1e-3 * whole.norm()
    assert sizes == ([10] * 13 + [8]) * 2


def test_running_out_of_memory_gives_smaller_pieces_and_the_same_result(setup, cnn):
    def room_for_40_samples(_module, inputs):
        if len(inputs[0]) > 40:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")

    whole, evaluation = change_after_two_full_batches(setup), finish(setup.evaluator.evaluate(setup.original.model))
    cnn[3].register_forward_pre_hook(room_for_40_samples)
    assert (change_after_two_full_batches(setup) - whole).norm() < 1e-3 * whole.norm()
    assert finish(setup.evaluator.evaluate(setup.original.model)) == evaluation
    with pytest.raises(torch.OutOfMemoryError):  # pieces would have other statistics than the whole batch
        finish(Unlearning(setup, request(batch_size=138).run, np.zeros(138)).fit())


def test_a_batch_that_neither_fits_nor_can_be_split_is_refused(setup, monkeypatch):
    model, samples, sizes = setup.original.model, setup.splits.train, DataSizes([138], 600)
    monkeypatch.setattr(devices, "free_memory", lambda _: setup.memory.sample_bytes)
    with pytest.raises(UserError, match="smaller batch, or freeze BatchNorm"):
        batchnorm.check_batches(model, samples, request().settings, sizes)
    batchnorm.check_batches(model, samples, request(batchnorm="frozen").settings, sizes)


def test_bfloat16_keeps_float32_weights_and_nearly_the_same_result():
    exact, mixed = (compare(order="random", precision=precision)[0] for precision in ("float32", "bfloat16"))
    assert {tensor.dtype for tensor in final_weights(mixed).values()} == {torch.float32, torch.int64}
    assert mixed.drift != exact.drift and mixed.drift == pytest.approx(exact.drift, rel=0.05)


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=40), st.integers(0, 2**32 - 1))
def test_orders_visit_each_sample_once_and_break_ties_by_index(values, seed):
    scores, positions = np.array(values, float), range(len(values))
    visited = {name: np.concatenate(order.arrange(scores, 3, seed, 1)).tolist() for name, order in ORDERS.items()}
    assert all(sorted(each) == list(positions) for each in visited.values())
    assert visited["low-high"] == sorted(positions, key=lambda i: (values[i], i))
    assert visited["high-low"] == sorted(positions, key=lambda i: (-values[i], i))
