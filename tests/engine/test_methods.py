"""Each step-matched method against a slow float64 version that is written from its formula, one sample at a time."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import compare, perform, request

from explorer.analysis import matched_forgetting
from explorer.engine.unlearning import Unlearning
from explorer.parsing import options
from explorer.records.trajectories import Visit
from explorer.store import library
from explorer.wording import matched_forgetting as wording

OTHERS = ["neggrad+", "relabel", "salun", "scrub", "npo", "finetune"]


def spec_of(**given):
    usual = {"lr": 0.01, "batch_size": 4, "epochs": 1, "optimizer": "sgd", "schedule": "step-matched"}
    return options.resolve(usual | given).runs()[0]


def unlearned(setup, **given):
    """The final model, the steps, and the forget and retain batches of the first epoch."""
    spec, forget = spec_of(**given), setup.splits.forget
    unlearning = Unlearning(setup, spec, np.arange(len(forget), dtype=float))
    visit, *_ = (event for event in list(unlearning.fit()) if isinstance(event, Visit))
    return SimpleNamespace(
        model=unlearning.model.module,
        steps=unlearning.log.steps,
        batches=[replace(forget, ids=np.array(rows)) for rows in visit.batches],
        retain_batches=unlearning.batcher.matching_retain_batches,
    )


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def slow_losses(method, logits, original, label, wrong):
    """One sample's loss as a forget sample, and as a retain sample."""
    p, p0, soft, soft0 = logits.softmax(0), original.softmax(0), (logits / 4).softmax(0), (original / 4).softmax(0)
    entropy, divergence = -p[label].log(), 16 * (soft0 * (soft0 / soft).log()).sum()
    return {
        "neggrad+": (-entropy, entropy),
        "relabel": (-p[wrong].log(), entropy),
        "salun": (-p[wrong].log(), entropy),
        "scrub": (-divergence, divergence + entropy),
        "npo": (2 * (1 + p[label] / p0[label]).log(), entropy),
        "finetune": (0 * entropy, entropy),
    }[method]


@pytest.mark.parametrize("method", OTHERS)
def test_three_steps_are_those_of_the_formula(small, method):
    run = unlearned(small, method=method, retain_weight=0.3, batchnorm="frozen", ascent_dropout=False)
    base, model, alpha = (
        small.original.model.module,
        copy.deepcopy(small.original.model.module).eval(),
        1 if method == "finetune" else 0.3,
    )
    shifts = np.random.RandomState([0, 3]).randint(1, 10, len(small.splits.forget.targets))
    wrong = {row: (3 + shifts[row]) % 10 for row in small.splits.forget.ids}
    assert 3 not in wrong.values() and len(set(wrong.values())) > 3

    def mean_loss(batch, side):
        losses = []
        for one in batch.batches(1):
            x, y = one.tensors()
            losses.append(slow_losses(method, model(x)[0], base(x)[0].detach(), y[0], wrong.get(one.ids[0], 0))[side])
        return sum(losses) / len(losses)

    x, y = small.splits.forget.tensors()
    pull = flat(torch.autograd.grad(torch.nn.functional.cross_entropy(model(x), y), model.parameters())).abs()
    moves = pull > pull.sort().values[(len(pull) - 1) // 2] if method == "salun" else torch.ones_like(pull)
    for forget, retain, step in zip(run.batches, run.retain_batches, run.steps, strict=False):
        loss = (1 - alpha) * mean_loss(forget, 0) + alpha * mean_loss(retain, 1)
        gradient = flat(torch.autograd.grad(loss, model.parameters())) * moves
        assert step.grad_norm == pytest.approx(gradient.norm().item(), rel=1e-8)
        sizes = [parameter.numel() for parameter in model.parameters()]
        for parameter, piece in zip(model.parameters(), gradient.split(sizes), strict=True):
            parameter.data -= 0.01 * piece.view(parameter.shape)
    moved = flat(run.model.parameters()) - flat(base.parameters())
    torch.testing.assert_close(moved, flat(model.parameters()) - flat(base.parameters()), rtol=1e-6, atol=1e-13)
    assert len(run.steps) == 3 and moved.norm() > 1e-6
    if method == "salun":
        assert 0.45 < (moved != 0).double().mean() <= 0.5


@pytest.mark.parametrize("shared", [True, False])
def test_the_statistics_see_both_batches_together_or_in_turn(small, shared):
    run, model = (
        unlearned(small, method="neggrad+", lr=0, shared_pass=shared),
        copy.deepcopy(small.original.model.module).train(),
    )
    for forget, retain in zip(run.batches, run.retain_batches, strict=False):
        for batch in [retain + forget] if shared else [retain, forget]:
            model(batch.tensors()[0])
    torch.testing.assert_close(flat(run.model.buffers()), flat(model.buffers()))


def test_retain_batches_ignore_the_order_and_hold_no_sample_that_is_reported_on(small):
    given = {"method": "finetune", "batch_size": 5, "epochs": 2}
    first, *others = (unlearned(small, order=order, **given) for order in ("random", "high-low", "shuffled-batches"))
    assert all(torch.equal(flat(each.model.parameters()), flat(first.model.parameters())) for each in others)
    trained = {row for batch in first.retain_batches for row in batch.ids}
    assert len(trained) == 50 and len(small.splits.retain_sample) == 54
    assert trained.isdisjoint([*small.splits.retain_sample.ids, *small.splits.live_train.ids, *small.splits.forget.ids])


def test_neggrad_without_its_retain_term_is_ascent(workspaces):
    plain, same = (
        perform(request(order="high-low", **given), workspaces)[0]
        for given in ({}, {"method": "neggrad+", "schedule": "step-matched", "retain_weight": 0})
    )
    assert plain.id != same.id and plain.spec.lr == same.spec.lr
    assert (plain.final, plain.drift, plain.statistics_only) == (same.final, same.drift, same.statistics_only)


def test_settings_that_cannot_matter_leave_one_id():
    assert spec_of(retain_weight=0.9, shared_pass=False).id == spec_of().id
    frozen = {"method": "npo", "batchnorm": "frozen"}
    assert spec_of(**frozen, shared_pass=False).id == spec_of(**frozen).id != spec_of(**frozen, retain_weight=0.9).id


@pytest.mark.parametrize(("method", "digit"), list(zip(OTHERS, [7, 0, 5, 8, 6, 3], strict=True)))
def test_a_methods_default_rate_forgets_any_digit_and_ruins_nothing(method, digit):
    (run,) = compare(
        method=method, schedule="step-matched", forget_class=digit, order="random", lr=None, batch_size=8, eval_points=1
    )
    assert run.spec.lr > 0 and run.match and not run.collapsed
    assert run.final.forget_train_acc < 90 and run.weights_only and run.statistics_only


def test_a_rate_that_is_not_given_is_searched_for_outside_the_papers_experiment():
    paper = {"dataset": "cifar10", "model": "resnet18"}
    for given in ({}, paper, paper | {"recipe": "paper", "forget_class": "cat", "proxy": "loss"}):
        assert (options.resolve(given).auto_lr, options.resolve(given).lr) == (False, 1e-5)
    changes = {"method": "npo", "batchnorm": "frozen", "optimizer": "adam", "forget": "10%", "weights": "abc"}
    for name, value in (changes | {"model": "vit-micro"}).items():
        assert {options.resolve(given | {name: value}).lr_as_asked for given in ({}, paper)} == {
            "tuned" if name == "method" else "auto"
        }
        assert options.resolve({name: value, "lr": 1}).lr_as_asked == 1


def test_methods_match_and_fine_tuning_gives_every_order_one_rate():
    verdicts = {}
    for method in ("npo", "finetune"):
        given = {"optimizer": "adam", "batchnorm": "frozen", "order": "random,high-low", "lr": None}
        found = compare(method=method, schedule="step-matched", match_forget=50, **given)
        hits = [abs(run.final.forget_train_acc - 50) <= 2 for run in found]
        assert hits == [run.match.matched for run in found] and (all(hits) or method == "finetune")
        verdicts[method] = matched_forgetting.verdict(matched_forgetting.curves(found), 50)
    assert found[0].spec.lr == found[1].spec.lr and found[0].final == found[1].final
    assert all(verdicts["npo"].retained.values())
    assert library.local_table().method.tolist() == ["finetune", "finetune", "npo", "npo"]
    assert "not shown to matter" in wording.for_which(verdicts, "method")[0]
