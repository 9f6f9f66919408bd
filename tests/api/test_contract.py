"""The contract with users' code: what passes gives plain PyTorch's figures, and the rest is refused with a cause."""

import copy
import dataclasses
import functools
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations
from torch.utils.data import DataLoader, Subset, TensorDataset

import explorer
from explorer.errors import UserError

LABELS = torch.arange(90) % 3
INPUTS = torch.randn(90, 6, generator=torch.Generator().manual_seed(0)) + 3 * F.one_hot(LABELS, 6)
DATA, FORGET = (INPUTS, LABELS), [(INPUTS[LABELS == 1], LABELS[LABELS == 1])]
PLAIN = {"order": "random", "proxy": "loss", "batchnorm": "frozen", "batch_size": 32, "eval_points": 3, "device": "cpu"}
ASCENT = {"optimizer": "sgd", "lr": 0.5, "epochs": 3}


def descend(model, batches, lr=-0.5, passes=3, logits=lambda output: output):
    """Plain PyTorch. By default it ascends, as ASCENT does."""
    for _ in range(passes):
        for inputs, labels in batches:
            trainable = [each for each in model.parameters() if each.requires_grad]
            loss = F.cross_entropy(logits(model(inputs)), labels)
            for each, gradient in zip(
                trainable, torch.autograd.grad(loss, trainable, materialize_grads=True), strict=True
            ):
                each.data -= lr * gradient
    return model


@functools.cache
def _trained():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))
    return descend(model, [DATA], 0.3, 12).eval()


def trained():
    return copy.deepcopy(_trained())


def compare(model, train=DATA, test=DATA, **settings):
    return explorer.compare(
        model, train, test, **({} if "forget" in settings else {"forget_class": 1}) | PLAIN | settings
    )


def forget_loss(result):
    return result.points.forget_loss.iloc[-1]


def loss_of(model, logits=lambda output: output):
    return F.cross_entropy(logits(model(FORGET[0][0])), FORGET[0][1]).item()


# Models


class Returning(nn.Module):
    def __init__(self, inner, pack):
        super().__init__()
        self.inner, self.side, self.pack = inner, nn.Linear(6, 3), pack

    def forward(self, inputs):
        return self.pack(self.inner(inputs), self.side(inputs), inputs)


class LowRank(nn.Linear):
    """An adapter that is merged into the frozen weight in evaluation mode."""

    def __init__(self, plain):
        super().__init__(plain.in_features, plain.out_features)
        self.load_state_dict(plain.state_dict())
        self.down = nn.Parameter(torch.randn(2, plain.in_features) / 4)
        self.up = nn.Parameter(torch.randn(plain.out_features, 2) / 4)
        self.weight.requires_grad, self.is_merged = False, False

    def train(self, mode=True):
        if self.is_merged == mode:
            self.weight.data += (-1 if mode else 1) * (self.up @ self.down).detach()
            self.is_merged = not mode
        return super().train(mode)

    def forward(self, inputs):
        return super().forward(inputs) + (0 if self.is_merged else inputs @ self.down.T @ self.up.T)


class DetachedInEvaluation(nn.Linear):
    def forward(self, inputs):
        return F.linear(inputs, self.weight if self.training else self.weight.detach(), self.bias)


class OtherInEvaluation(nn.Linear):
    def train(self, mode=True):
        self.bias.data += (mode != self.training) * (-1 if mode else 1)
        return super().train(mode)


def with_first_layer(make):
    def change(model):
        model[0] = make(model[0])
        return model

    return change


def as_class(kind):
    def convert(layer):
        layer.__class__ = kind
        return layer

    return with_first_layer(convert)


def patched(model):
    inner = model[3].forward
    model[3].forward = lambda inputs: inner(inputs)
    return model


def with_output_hook(model):
    model[2].register_forward_hook(lambda _layer, _inputs, output: output / 2)
    return model


def with_hook_on_itself(model):
    model[2].register_forward_hook(lambda _layer, _inputs, output: output * model[1].weight)
    return model


def with_gradient_mask(model):
    model[3].weight.register_hook(lambda gradient: 0 * gradient)
    return model


def partly_frozen(model):
    model[1].requires_grad_(False)
    return model


# What can be done to the layers, and the cause that is named if it is refused.
CHANGES = {
    "nothing": (lambda model: model, None),
    "adapter": (with_first_layer(LowRank), None),
    "weight norm": (with_first_layer(parametrizations.weight_norm), None),
    "output hook": (with_output_hook, None),
    "partly frozen": (partly_frozen, None),
    "patched forward": (patched, "still computes with the original's"),
    "hook on itself": (with_hook_on_itself, "still computes with the original's"),
    "gradient mask": (with_gradient_mask, "other gradients"),
    "detached in evaluation": (as_class(DetachedInEvaluation), "Only training mode gives a gradient"),
    "other in evaluation": (as_class(OtherInEvaluation), "other outputs|not one model"),
}
Pair = namedtuple("Pair", ["features", "scores"])
# What can be put around them: the wrapper, how to get the logits from its output, and likewise.
WRAPPERS = {
    "nothing": (lambda model: model, lambda output: output, None),
    "data parallel": (nn.DataParallel, lambda output: output, None),
    "compiled": (functools.partial(torch.compile, backend="eager"), lambda output: output, None),
    "scripted": (
        lambda model: torch.jit.trace(model, INPUTS[:2], check_trace=False),
        lambda output: output,
        "TorchScript",
    ),
    "softmax": (lambda model: nn.Sequential(model, nn.Softmax(1)), torch.log, None),
    "features first": (lambda model: Returning(model, lambda z, _, x: Pair(x, z)), lambda output: output[1], None),
    "with probabilities": (
        lambda model: Returning(model, lambda z, *_: [z.softmax(1), z]),
        lambda output: output[1],
        None,
    ),
    "in an object": (
        lambda model: Returning(model, lambda z, other, _: SimpleNamespace(extra={"aux": other}, logits=z)),
        lambda output: output.logits,
        None,
    ),
    "two exits": (
        lambda model: Returning(model, lambda z, other, _: (other, z)),
        lambda output: output[1],
        "several outputs",
    ),
}
if not hasattr(torch.jit, "trace"):  # torch 2.16 has no TorchScript
    del WRAPPERS["scripted"]


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(list(CHANGES)), st.sampled_from(list(WRAPPERS)), st.booleans(), st.booleans())
def test_any_wrapped_model_gives_plain_pytorchs_figures_or_is_refused(change, wrapper, in_training, by_own_method):
    (alter, first_cause), (wrap, logits, second_cause) = CHANGES[change], WRAPPERS[wrapper]

    def build():
        torch.manual_seed(0)
        return wrap(alter(trained()).eval())

    def own(model, forget, retain):
        descend(model.train(), forget, logits=logits).eval()

    model, settings = build().train(in_training), {"method": own} if by_own_method else ASCENT
    before = copy.deepcopy(model.state_dict())
    with torch.compiler.set_stance("force_eager"):
        if causes := "|".join(filter(None, [first_cause, second_cause])):
            with pytest.raises(UserError, match=causes):
                compare(model, **settings)
        else:
            plain = build().train()
            for layer in plain.modules():
                layer.training &= not isinstance(layer, nn.BatchNorm1d)
            expected = loss_of(descend(plain, FORGET, logits=logits).eval(), logits)
            result = compare(model, **settings)
            assert forget_loss(result) == pytest.approx(expected, rel=1e-3)
            assert loss_of(result.models["random", 0].eval(), logits) == pytest.approx(expected, rel=1e-3)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training == in_training and all(each.grad is None for each in model.parameters())


@pytest.mark.parametrize("change", [name for name, (_, cause) in CHANGES.items() if cause])
def test_each_model_that_cannot_be_copied_is_refused_with_its_own_cause(change):
    alter, cause = CHANGES[change]
    with pytest.raises(UserError, match=cause):
        compare(alter(trained()).eval(), **ASCENT)


@pytest.mark.parametrize("choice", [1, -1, "1"])
def test_the_user_says_which_of_several_outputs_is_the_logits(choice):
    model = WRAPPERS["two exits"][0](trained())
    for proxy in ("loss", "mc-dropout"):  # dropout goes before the chosen head, though the other one is called last
        found, expected = (
            compare(each, **ASCENT, proxy=proxy, **more)
            for each, more in ((model, {"model_output": choice}), (trained(), {}))
        )
        assert forget_loss(found) == pytest.approx(forget_loss(expected)) and found.scores.equals(expected.scores)
    with pytest.raises(UserError, match=r"no output 'main'. It returns 0 \(4, 3\), 1 \(4, 3\)"):
        compare(model, model_output="main")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_model_in_half_precision_gives_the_figures_of_its_weights_in_float32(dtype):
    half, adam = trained().to(dtype), {"optimizer": "adam", "lr": 0.01, "epochs": 3}
    assert forget_loss(compare(half, **adam)) == forget_loss(compare(copy.deepcopy(half).float(), **adam))


def test_batchnorm_that_the_model_itself_keeps_frozen_stays_frozen():
    class FrozenStatistics(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[1].eval()
            return self

    found = compare(FrozenStatistics(*trained()), **ASCENT, batchnorm="update")
    assert forget_loss(found) == forget_loss(compare(trained(), **ASCENT))


def test_a_teacher_that_cannot_be_reset_is_refused():
    model = trained()
    for index in (0, 3):
        parametrizations.weight_norm(model[index])
    with pytest.raises(UserError, match="untrained teacher"):
        compare(model, method="bad-teacher", lr=0.01)


@pytest.mark.parametrize("last", [nn.Identity(), nn.Sigmoid(), nn.Flatten(0)])
def test_one_logit_for_two_classes_is_unlearned_by_the_binary_cross_entropy(last):
    model, labels = nn.Linear(6, 1), (LABELS == 1).float()
    model.load_state_dict({"weight": 2 * F.one_hot(torch.tensor([1]), 6).float(), "bias": torch.tensor([-3.0])})
    result = compare(nn.Sequential(model, last), (INPUTS, labels), (INPUTS, labels[:, None]), **ASCENT)
    optimizer = torch.optim.SGD(model.parameters(), 0.5, maximize=True)
    for _ in range(4):
        optimizer.zero_grad()
        (loss := F.binary_cross_entropy_with_logits(model(FORGET[0][0])[:, 0], torch.ones(30))).backward()
        optimizer.step()
    assert forget_loss(result) == pytest.approx(loss.item(), rel=1e-4)


# Methods


@dataclasses.dataclass
class Outcome:
    losses: list
    student: nn.Module


def yielding(model, forget, retain):
    for _ in range(3):
        yield loss_of(descend(model, forget, passes=1))


METHODS = {
    "in place": lambda model, forget, retain: descend(model, forget) and None,
    "retain first": lambda net, retain_loader, forget_loader, validation=None: descend(net, forget_loader),
    "the field's letters": lambda model, d_r, d_f: descend(model, d_f),
    "model last": lambda forget_set, retain_set, model_to_unlearn: descend(model_to_unlearn, forget_set),
    "by keyword": lambda model, *, forget_weight=1.0, retain=None, forget=None: descend(model, forget),
    "unnamed": lambda a, b, c: descend(a, b),
    "returns its losses": lambda model, forget, retain: [loss_of(descend(model, forget))],
    "returns a copy": lambda model, forget, retain: descend(copy.deepcopy(model), forget),
    "returns a tuple": lambda model, forget, retain: ([0.0], descend(copy.deepcopy(model), forget), nn.MSELoss()),
    "returns an object": lambda model, forget, retain: Outcome([], descend(copy.deepcopy(model), forget)),
    "returns a state dict": lambda model, forget, retain: {"best": descend(copy.deepcopy(model), forget).state_dict()},
    "own loader": lambda model, forget, retain: descend(model, DataLoader(forget.dataset, forget.batch_size)),
    "generator": yielding,
}


@pytest.mark.parametrize("name", METHODS)
def test_a_method_in_any_form_gives_what_it_gives_in_plain_pytorch(name):
    result = compare(trained(), method=METHODS[name])
    assert forget_loss(result) == pytest.approx(loss_of(descend(trained(), FORGET)), rel=1e-4)


def masking(model, forget, retain):
    model.register_forward_hook(lambda _model, _inputs, logits: logits - 9 * F.one_hot(torch.tensor(1), 3))


def shifting_statistics(model, forget, retain):
    model[1].eps = 5.0


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (masking, "outside the weights"),
        (shifting_statistics, "outside the weights"),
        (lambda model, forget, retain: nn.Sequential(model, nn.Linear(3, 3)), "other layers or shapes"),
        (lambda model, forget, retain: (model, descend(copy.deepcopy(model), forget)), "2 different models"),
        (lambda model, forget, retain: [each.detach() * 0 for each in model.parameters()], "holds no model"),
        (lambda model, forget, retain: descend(model, forget).forward, "holds no model"),
        (lambda model, train_loader, test_loader: None, "no test set is given"),
        (lambda model, forget_x, forget_y: None, "could each be the forget"),
    ],
)
def test_a_method_whose_result_cannot_be_measured_is_refused(method, cause):
    with pytest.raises(UserError, match=cause):
        compare(trained(), method=method)


def test_only_the_model_in_training_has_points_and_steps():
    in_place, on_a_copy = (compare(trained(), method=METHODS[name]) for name in ("in place", "returns a copy"))
    plain = trained()
    along = [loss_of(plain), *(loss_of(descend(plain, FORGET, passes=1)) for _ in range(3))]
    assert in_place.points.forget_loss.tolist() == pytest.approx(along, rel=1e-4)
    assert (on_a_copy.points.step.tolist(), on_a_copy.steps.step.tolist(), on_a_copy.runs.steps[0]) == ([0, 3], [3], 3)
    assert len(on_a_copy.save("On a copy")) == 1


def test_the_sets_are_data_loaders_whose_labels_can_be_overwritten():
    def relabel(model, forget, retain):
        assert isinstance(forget, DataLoader) and (len(forget.dataset), len(retain.dataset), len(retain)) == (30, 60, 2)
        assert torch.equal(torch.stack([inputs for inputs, _ in forget.dataset]), next(iter(forget))[0])
        forget.dataset.targets = [2] * 30
        descend(model, forget, 0.5)

    expected = loss_of(descend(trained(), [(FORGET[0][0], torch.full([30], 2))], 0.5))
    assert forget_loss(compare(trained(), method=relabel)) == pytest.approx(expected, rel=1e-4)


def test_functions_that_share_their_name_or_wrapper_have_a_row_each():
    def repeated(method):
        def run(model, forget, retain):
            method(model, forget, retain)

        return run

    def scaled(factor):
        return lambda logits, labels: -factor * F.cross_entropy(logits, labels)

    def gently(model, forget, retain, lr):
        descend(model, forget, lr)

    wrapped = [repeated(functools.partial(gently, lr=lr)) for lr in (-0.1, -2)]
    results = [compare(trained(), method=each) for each in wrapped]
    results += [compare(trained(), method=scaled(factor), **ASCENT) for factor in (0.1, 4)]
    results += [compare(trained(), method=wrapped[0], seeds=[1])]
    for result in results:
        result.audit()
    assert results[0].runs.id[0] != results[1].runs.id[0]
    rows = explorer.table(*results, formatted=True).iloc[1:]
    assert rows.Method.nunique() == len(rows) == 4 and ["±" in cell for cell in rows.Forget] == [
        True,
        False,
        False,
        False,
    ]


# Data


class Items(torch.utils.data.Dataset):
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return len(LABELS)

    def __getitem__(self, row):
        return self.item(INPUTS[row], int(LABELS[row]), row)


@pytest.mark.parametrize(
    "data",
    [
        Items(lambda x, y, row: (x, y, row)),
        Items(lambda x, y, row: (1000 + row, x, y)),
        Items(lambda x, y, row: (x, y, f"{row}.png")),
        (pd.DataFrame(INPUTS.numpy()), pd.Series(LABELS.numpy(), index=range(5, 95))),
    ],
)
def test_an_index_or_a_file_name_beside_a_sample_changes_nothing(data):
    assert forget_loss(compare(trained(), data, data, **ASCENT)) == forget_loss(compare(trained(), **ASCENT))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (Items(lambda x, y, row: (x.flip(0) if torch.rand(()) < 0.2 else x, y)), "random transform"),
        (Items(lambda x, y, row: (x, row % 9, y)), "3 parts"),
        (Items(lambda x, y, row: (x, y + 1)), "subtract 1"),
        ((INPUTS[:, :5], LABELS), r"fails on inputs of shape \(4, 5\)"),
        ((INPUTS.long(), LABELS), "fails on inputs"),
        ((INPUTS, np.array(["a", "b", "c"] * 30)), "ready for the model"),
    ],
)
def test_data_that_would_be_misread_is_refused(data, cause):
    with pytest.raises(UserError, match=cause):
        compare(trained(), data, data, **ASCENT)


def test_a_forget_set_in_any_container_is_those_rows():
    whole = TensorDataset(*DATA)
    train, rows = Subset(whole, range(89, 9, -1)), [4, 30, 55]
    for forget in (Subset(train, rows), Subset(whole, [85, 59, 34]), {*rows}, torch.tensor(rows)):
        assert compare(trained(), train, forget=forget, lr=0).scores["sample"].tolist() == rows
    for forget in (Subset(whole, [2]), Subset(TensorDataset(INPUTS + 1, LABELS), rows), whole, DATA):
        with pytest.raises(UserError, match=r"rows of (it|'train')"):
            compare(trained(), train, forget=forget, lr=0)


@pytest.mark.parametrize(
    "names",
    [
        np.array(["ant", "bee", "cow"]),
        {"2": "cow", "0": "ant", "1": "bee"},
        {"cow": 2, "ant": 0, "bee": 1},
        pd.Series(["cow", "bee", "ant"], [2, 1, 0]),
        {"ant": None, "bee": None, "cow": None}.keys(),
    ],
)
def test_class_names_in_any_container_go_by_their_labels(names):
    assert compare(trained(), forget="cow", class_names=names, lr=0).scores["sample"].tolist() == [*range(2, 90, 3)]


def test_whatever_fails_in_the_callers_code_is_a_value_error_that_names_the_line():
    with pytest.raises(ValueError, match=r"line \d+ of test_contract.py. RuntimeError"):
        compare(trained(), proxy=lambda model, inputs, labels: inputs @ inputs, order="low-high", **ASCENT)
    with pytest.raises(ValueError, match="has no order"):
        compare(trained(), class_names={"ant", "bee", "cow"})
    with torch.inference_mode():
        in_inference_mode = compare(_trained(), **ASCENT)
    assert forget_loss(in_inference_mode) == forget_loss(compare(trained(), **ASCENT))
