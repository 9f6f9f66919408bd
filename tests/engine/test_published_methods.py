"""Each published method against a slow float64 loop, written from its paper with plain PyTorch.

The loops share only the random draws with the engine: which retain samples make a batch, and the random labels.
"""

import copy
from itertools import product

import numpy as np
import pytest
import torch
from support import compare
from torch.nn import functional as F

from explorer.engine.batching import Batcher
from explorer.engine.unlearning import Unlearning
from explorer.errors import UserError
from explorer.parsing import options
from explorer.pieces.method import METHODS, STEP_MATCHED_VARIANTS
from explorer.pieces.phases import Pass
from explorer.pieces.task_kinds import IMAGES, offered
from explorer.records.trajectories import Visit
from explorer.spec import catalog
from explorer.store import library
from explorer.wording import results_table

BATCH = 5  # which divides neither the 12 forget samples nor the 108 retain samples


class Loop:
    """A copy of the original model, and the batches that it is to see."""

    def __init__(self, setup, **given):
        usual = {"batch_size": BATCH, "order": "high-low", "batchnorm": "update"}
        self.spec = options.resolve(usual | given).runs()[0]
        self.setup, self.batcher = setup, Batcher(setup.splits, self.spec)
        self.original = copy.deepcopy(setup.original.model.module).eval()
        self.model = copy.deepcopy(self.original).train()
        self.forget = list(setup.splits.forget[np.arange(12)[::-1]].batches(BATCH))

    def retain(self, epoch, batch_size=None):
        batches = self.batcher.retain_pass(epoch, batch_size)
        seen = np.concatenate([batch.ids for batch in batches])
        assert sorted(seen) == sorted(self.setup.splits.retain.ids)
        return batches

    def cross_entropy(self, batch, labels=None):
        inputs, true_labels = batch.tensors()
        return F.cross_entropy(self.model(inputs), true_labels if labels is None else labels)

    def check(self):
        unlearning = Unlearning(self.setup, self.spec, np.arange(12.0))
        list(unlearning.fit())
        engine, start = unlearning.model.module.state_dict(), self.original.state_dict()
        for name, expected in self.model.state_dict().items():
            torch.testing.assert_close(engine[name] - start[name], expected - start[name], rtol=1e-5, atol=1e-11)
        assert any(not torch.equal(engine[name], start[name]) for name, _ in self.model.named_parameters())
        assert unlearning.epoch_steps == self.spec.epoch_steps(self.setup.data_sizes(self.spec))


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def divergence(teacher_logits, logits, temperature):
    """KL(teacher ‖ model) of each sample."""
    teacher, student = (teacher_logits.detach() / temperature).softmax(1), (logits / temperature).softmax(1)
    return (teacher * (teacher / student).log()).sum(1)


def test_fine_tuning_goes_through_the_whole_retain_set_in_each_epoch(small):
    loop = Loop(small, method="finetune", lr=0.01, epochs=2)
    optimizer = torch.optim.SGD(loop.model.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)
    for epoch in range(2):
        for batch in loop.retain(epoch):
            descend(optimizer, loop.cross_entropy(batch))
    loop.check()


@pytest.mark.parametrize("method", ["relabel", "salun"])
def test_random_labels_pass_over_the_forget_set_and_then_the_retain_set(small, method):
    loop = Loop(small, method=method, lr=0.01, epochs=2, param="salient_share=0.25" if method == "salun" else None)
    inputs, labels = small.splits.forget.tensors()
    saliency = torch.autograd.grad(F.cross_entropy(loop.original(inputs), labels), loop.original.parameters())
    ranked = torch.cat([each.abs().flatten() for each in saliency]).sort(descending=True).values
    masks = [each.abs() > (ranked[len(ranked) // 4] if method == "salun" else -1) for each in saliency]
    optimizer = torch.optim.SGD(loop.model.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)

    def masked_step(loss):
        descend(optimizer, loss)
        for weight, start, mask in zip(loop.model.parameters(), loop.original.parameters(), masks, strict=True):
            weight.data[~mask] = start.data[~mask]

    for epoch in range(2):
        drawn = np.random.RandomState([0, epoch, 6]).randint(0, 10, len(small.splits.forget.targets))
        for batch in loop.forget:
            masked_step(loop.cross_entropy(batch, torch.tensor(drawn[batch.ids])))
        for batch in loop.retain(epoch):
            masked_step(loop.cross_entropy(batch))
    loop.check()


def test_on_tiny_imagenet_random_labels_shuffle_the_forget_set_among_the_retain_set(small):
    for method in ("relabel", "salun"):
        assert options.resolve({"method": method, "dataset": "tiny-imagenet"}).param == "mixed=True"
        assert options.resolve({"method": method, "dataset": "cifar10"}).param is None
    loop = Loop(small, method="relabel", lr=0.01, epochs=1, param="mixed=true")
    optimizer = torch.optim.SGD(loop.model.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)
    drawn = np.random.RandomState([0, 0, 6]).randint(0, 10, len(small.splits.forget.targets))
    steps = loop.batcher.one_pass(Pass(over="both"), loop.forget, 0, 0)
    assert sum(len(step.forget) + len(step.retain) for step in steps) == 120
    for _, forget, retain in steps:
        labels = torch.tensor([*retain.labels, *drawn[forget.ids]])
        descend(optimizer, loop.cross_entropy(retain + forget, labels))
    loop.check()


def test_a_method_that_holds_the_reported_samples_out_trains_on_the_other_half(small):
    spec = options.resolve({"method": "finetune", "hold_out_retain": True}).runs()[0]
    seen = np.concatenate([batch.ids for batch in Batcher(small.splits, spec).retain_pass(0)])
    assert sorted([*seen, *small.splits.retain_sample.ids]) == sorted(small.splits.retain.ids) and len(seen) == 54


def ends_of_ranges():
    """Yield each method and schedule with one of its parameters, or its retain weight, at an end of its range."""
    for method in [*map(METHODS.get, offered(METHODS, IMAGES)), *STEP_MATCHED_VARIANTS.values()]:
        chosen = {"method": method.name, "schedule": method.schedule}
        for weight, held_out in product((0, 1), (True, False)) if method.uses_retain_weight else ():
            yield chosen | {"retain_weight": weight, "hold_out_retain": held_out}
        for name, field in method.model_json_schema()["properties"].items():
            lowest = field.get("minimum", field.get("exclusiveMinimum", 0) + 1e-12)
            highest = field.get("maximum", field.get("exclusiveMaximum", 1e12 + 1e-12) - 1e-12)
            for end in {"integer": (int(lowest), int(highest)), "number": (lowest, highest)}.get(field.get("type"), ()):
                yield chosen | {"param": {name: end}}


def test_every_method_runs_with_each_parameter_at_the_ends_of_its_range(small):
    cases = list(ends_of_ranges())
    for given in cases:
        spec = options.resolve({"lr": 1e-5, "epochs": 1, "batch_size": 64, "order": "random"} | given).runs()[0]
        unlearning = Unlearning(small, spec, np.arange(12.0))
        list(unlearning.fit())
        assert unlearning.diverged or unlearning.trainer.step == sum(small.epoch_steps(spec)) > 0, given
    assert len(cases) > 60


def test_neggrad_plus_without_a_retain_term_still_takes_a_step_for_each_retain_batch():
    (run,) = compare(method="neggrad+", retain_weight=0, lr=1e-5, batch_size=128, order="random")
    assert (run.status, run.steps) == ("done", 10)


def test_neggrad_plus_cycles_the_forget_set_beside_a_pass_over_the_retain_set(small):
    loop = Loop(small, method="neggrad+", lr=0.01, epochs=2, batchnorm=None)
    loop.model.eval()  # as in the authors' notebook
    optimizer = torch.optim.SGD(loop.model.parameters(), 0.01)
    for epoch in range(2):
        for step, retain in enumerate(loop.retain(epoch)):
            descend(optimizer, 0.95 * loop.cross_entropy(retain) - 0.05 * loop.cross_entropy(loop.forget[step % 3]))
    loop.check()


def test_scrub_alternates_and_ends_on_the_retain_set(small):
    loop = Loop(small, method="scrub", lr=0.002, epochs=4, param={"retain_batch_size": 20, "alpha": 0.3})
    optimizer = torch.optim.SGD(loop.model.parameters(), 0.002, momentum=0.9, weight_decay=5e-4)
    for epoch, rate in enumerate([0.002, 0.002, 0.002, 0.0002]):
        optimizer.param_groups[0]["lr"] = rate
        for batch in loop.forget if epoch < 2 else []:
            inputs, _ = batch.tensors()
            descend(optimizer, -16 * divergence(loop.original(inputs), loop.model(inputs), 4).mean())
        for batch in loop.retain(epoch, 20):
            inputs, labels = batch.tensors()
            logits = loop.model(inputs)
            distillation = 16 * divergence(loop.original(inputs), logits, 4).mean()
            descend(optimizer, 0.3 * distillation + 0.99 * F.cross_entropy(logits, labels))
    loop.check()


def test_npo_warms_up_for_an_epoch_and_then_decays(small):
    loop = Loop(small, method="npo", lr=1e-3, epochs=3)
    optimizer = torch.optim.AdamW(loop.model.parameters(), weight_decay=0.01)
    for step, share in enumerate([0, 1 / 3, 2 / 3, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6]):
        optimizer.param_groups[0]["lr"] = 1e-3 * share
        retain_loss = loop.cross_entropy(loop.batcher.matching_retain_batches[step])
        inputs, _ = loop.forget[step % 3].tensors()
        ratio = loop.model(inputs).softmax(1)[:, 3] / loop.original(inputs).softmax(1)[:, 3].detach()
        descend(optimizer, 2 / 0.1 * (1 + ratio**0.1).log().mean() + retain_loss)
    loop.check()


@pytest.mark.parametrize("by_class", [True, False])
def test_ssd_dampens_the_weights_that_matter_most_to_the_forget_set(small, by_class):
    parameters = "selection_weighting=2,dampening_constant=0.8" + ("" if by_class else ",by_class=false")
    loop = Loop(small, method="ssd", param=parameters)

    def arranged(samples):
        if by_class:
            return samples[np.concatenate([np.flatnonzero(samples.labels == label) for label in range(10)])]
        return samples[np.random.RandomState([0, 10]).permutation(len(samples))]

    def importance(*sets):
        batches = [batch.tensors() for each in sets for batch in arranged(each).batches(BATCH)]
        losses = [F.cross_entropy(loop.original(inputs), labels) for inputs, labels in batches]
        gradients = [torch.autograd.grad(loss, loop.original.parameters()) for loss in losses]
        return [torch.stack(each).square().mean(0) for each in zip(*gradients, strict=True)]

    forget, retain = small.splits.forget, small.splits.retain
    for weight, ours, overall in zip(
        loop.model.parameters(), importance(forget), importance(retain, forget), strict=True
    ):
        selected = ours > 2 * overall
        weight.data[selected] *= (0.8 * overall[selected] / ours[selected]).clamp(max=1)
    loop.check()


def test_bad_teacher_mixes_the_forget_set_with_a_share_of_the_retain_set(small):
    loop = Loop(small, method="bad-teacher", lr=1e-3, epochs=2)
    untrained = small.original.teacher.untrained(0).model.module.eval()
    inputs, labels = small.splits.retain.tensors()
    assert (untrained(inputs).argmax(1) == labels).double().mean() < 0.3
    optimizer = torch.optim.Adam(loop.model.parameters(), 1e-3)
    for epoch in range(2):
        steps = loop.batcher.one_pass(Pass(over="both", retain_share=0.3), loop.forget, epoch, 0)
        assert len({row for step in steps for row in step.retain.ids}) == 32
        for _, forget, retain in steps:
            inputs, _ = (retain + forget).tensors()
            teachers = torch.cat([loop.original(inputs)[: len(retain)], untrained(inputs)[len(retain) :]])
            descend(optimizer, divergence(teachers, loop.model(inputs), 1).mean() / 10)
    loop.check()


def test_repair_is_descent_on_the_retain_set_with_a_new_optimizer(small):
    loop = Loop(small, lr=1e-3, epochs=1, ascent_dropout=False, repair_epochs=2, repair_lr=0.02)
    ascent = torch.optim.SGD(loop.model.parameters(), 1e-3, momentum=0.9)
    for batch in loop.forget:
        descend(ascent, -loop.cross_entropy(batch))
    repair = torch.optim.SGD(loop.model.parameters(), 0.02, momentum=0.9)
    for epoch in (1, 2):
        for batch in loop.retain(epoch, 32):
            descend(repair, loop.cross_entropy(batch))
    loop.check()


@pytest.mark.parametrize("method", ["neggrad+", "salun", "scrub", "npo", "bad-teacher"])
def test_the_order_says_when_the_forget_samples_come_and_nothing_else(small, method, monkeypatch):
    seen, one_pass = {}, Batcher.one_pass
    for order in ("low-high", "high-low"):
        steps = seen[order] = []
        monkeypatch.setattr(Batcher, "one_pass", lambda *given, s=steps: s.extend(made := one_pass(*given)) or made)
        spec = Loop(small, method=method, order=order, lr=0, epochs=2).spec
        visit = next(
            event for event in list(Unlearning(small, spec, np.arange(12.0)).fit()) if isinstance(event, Visit)
        )
        first_pass = [row for batch in visit.batches for row in batch][:12]
        assert first_pass == sorted(small.splits.forget.ids, reverse=order == "high-low")
    rising, falling = ([(step.retain.ids.tolist(), len(step.forget)) for step in each] for each in seen.values())
    assert rising == falling


def test_a_published_name_means_the_published_settings_and_the_variant_says_what_it_is():
    salun = options.resolve({"method": "salun"})
    assert (salun.schedule, salun.lr, salun.epochs, salun.batch_size) == ("published", 0.013, 10, 256)
    assert not salun.ascent_dropout and catalog.label("method", salun.method_name) == "SalUn"
    for given in ({"schedule": "step-matched"}, {"retain_weight": 0.3}):
        variant = options.resolve({"method": "salun"} | given)
        assert catalog.label("method", variant.method_name) == "SalUn (step-matched)"
    assert set(library.experiment_table("digits-methods").schedule) == {"step-matched"}


@pytest.mark.parametrize("method", ["ssd", "finetune"])
def test_a_method_that_no_order_can_change_runs_once(method):
    (run,) = compare(
        method=method, order="low-high,random,high-low", epochs=1, lr=1e-3 if method == "finetune" else None
    )
    assert run.spec.order == "random" and run.final


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": "ssd", "param": "strength=1"}, "selection_weighting"),
        ({"method": "salun", "param": "salient_share=2"}, "Invalid salient_share '2"),
        ({"method": "npo", "param": "beta"}, "NAME=VALUE"),
        ({"method": "ssd", "match_forget": 50}, "no learning rate"),
        ({"method": "scrub", "schedule": "fast"}, "step-matched"),
    ],
)
def test_parameters_are_checked(given, message):
    with pytest.raises(UserError, match=message):
        options.resolve(given)


def test_dampening_that_selects_no_weight_says_so():
    idle, active = (compare(method="ssd", param=f"selection_weighting={value}") for value in (1e6, 2))
    assert "changed no weight" in " ".join(results_table.warnings(idle))
    assert "changed no weight" not in " ".join(results_table.warnings(active))
    assert [results_table.table(runs).Ordering[1] for runs in (idle, active)] == ["SSD: changed nothing", "SSD"]
    assert library.local_table().changed_nothing.tolist() == [False, True]
