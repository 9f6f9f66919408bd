"""Checkpoints as researchers save them."""

import argparse
import copy
import io
import os
import pickle
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import CPU, SHORT
from torch import nn
from torch.nn.utils import prune

from explorer.errors import UserError
from explorer.jobs import originals
from explorer.parsing.files import resolve_with_files
from explorer.steps import finish
from explorer.store import tensors
from explorer.tasks.images import user_weights


def resolved(folder=Path(), **given):
    return resolve_with_files(SHORT | {"order": "random"} | given, folder)


def base_from(path, **given):
    spec = resolved(weights=path, **given).original
    return finish(originals.load_or_train(spec, finish(originals.load_training_data(spec, CPU))))


def prefixed(prefix, state):
    return OrderedDict((prefix + name, tensor) for name, tensor in state.items())


BESIDE = {"best": np.float64(0.9), "args": argparse.Namespace(lr=0.1, out=Path("runs")), "losses": np.arange(3.0)}


SAVED = {
    "under net": lambda state: {"net": state, "acc": 93.1},
    "with arguments": lambda state: {"model": state, "ema": prefixed("x", state), **BESIDE},
    "under any lone key": lambda state: {"run": {"best_so_far": state}, "epoch": 3},
    "two wrappers": lambda state: prefixed("_orig_mod.module.", state),
    "lightning with its criterion": lambda state: {"state_dict": state | {"criterion.weight": torch.ones(10)}},
    "lightning": lambda state: {"state_dict": prefixed("model.", state) | {"loss.weight": torch.ones(10)}},
    "twice the same": lambda state: {"teacher": state, "student": state},
    "its own normalizer": lambda state: state | {"normalize.mean": torch.full((3,), 0.5)},
}


def torch_opens_the_old_format_safely():
    torch.save({}, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    with suppress(pickle.UnpicklingError):
        return torch.load(io.BytesIO(file.getvalue()), weights_only=True) == {}
    return False


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("how", SAVED)
def test_checkpoints_as_people_save_them(cnn, setup, tmp_path, how, zipped):
    torch.save(SAVED[how](cnn.state_dict()), tmp_path / "m.pth", _use_new_zipfile_serialization=zipped)
    if not (zipped or torch_opens_the_old_format_safely()):
        with pytest.raises(UserError, match="format of before PyTorch") as refusal:
            base_from(tmp_path / "m.pth")
        eval(
            str(refusal.value).partition("again with ")[2][:-1],
            {"torch": torch, "FILE": tmp_path / "m.pth", "NEW_FILE": tmp_path / "m.pth"},
        )
    base = base_from(tmp_path / "m.pth")
    assert base.digest == tensors.digest(base.model.module.state_dict()) == setup.provenance.base


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_refusal_names_the_true_cause_and_runs_nothing(cnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state, path = cnn.state_dict(), tmp_path / "m.pth"
    other = state | {"12.bias": state["12.bias"] + 1}
    for held, message in (
        ({"model": state, "extra": Trap()}, r"\w+\.mkdir"),
        (copy.deepcopy(cnn), "whole pickled model"),
        ({"model": state, "model_ema": other}, "several times, under model, model_ema.*--weights-key model_ema"),
        (prefixed("a.", state) | prefixed("b.", other), "several times, under a, b"),
        (state | prefixed("ema.", other), "several times, under top, ema"),
        ({"epoch": 3}, "no state dict, only the keys epoch"),
        (state | {"12.bias": torch.zeros(7)}, r"12.bias has shape \(7,\)"),
    ):
        torch.save(held, path)
        with pytest.raises(UserError, match=message):
            base_from(path)
    whole = path.read_bytes()
    for content, message in ((whole[:999], "cut short"), (b"", "empty"), (b"version https://git-lfs.x", "LFS")):
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            base_from(path)
    assert not (tmp_path / "ran").exists()


def test_the_cifar_resnet_is_the_usual_one_under_both_namings(tmp_path, monkeypatch):
    """Against the architecture written out from He et al.'s description."""
    monkeypatch.setattr(user_weights, "CHECKED_SAMPLES", 2)  # random weights have no normalization to find

    class Block(nn.Module):
        def __init__(self, a, b, stride):
            super().__init__()
            self.conv1, self.bn1 = nn.Conv2d(a, b, 3, stride, 1, bias=False), nn.BatchNorm2d(b)
            self.conv2, self.bn2 = nn.Conv2d(b, b, 3, 1, 1, bias=False), nn.BatchNorm2d(b)
            self.shortcut = nn.Sequential(*([nn.Conv2d(a, b, 1, stride, bias=False), nn.BatchNorm2d(b)] * (a != b)))

        def forward(self, x):
            return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.shortcut(x)).relu()

    parts = {"conv1": nn.Conv2d(3, 64, 3, 1, 1, bias=False), "bn1": nn.BatchNorm2d(64), "relu": nn.ReLU()}
    for index, (a, b) in enumerate(((64, 64), (64, 128), (128, 256), (256, 512)), 1):
        parts[f"layer{index}"] = nn.Sequential(Block(a, b, b // a), Block(b, b, 1))
    parts |= {"pool": nn.AvgPool2d(4), "flat": nn.Flatten(), "linear": nn.Linear(512, 10)}
    usual, x = nn.Sequential(OrderedDict(parts)).eval(), torch.rand(2, 3, 32, 32)
    state = usual.state_dict()
    torch.save({"net": prefixed("module.", state)}, tmp_path / "a")
    save_file(
        {n.replace("linear", "fc").replace("shortcut", "downsample"): t for n, t in state.items()}, tmp_path / "b"
    )
    for file in "ab":
        torch.testing.assert_close(base_from(tmp_path / file, model="resnet18-cifar").model(x), usual(x))


def test_a_weights_key_chooses_among_several_state_dicts(cnn, tmp_path):
    state = cnn.state_dict()
    averaged = state | {"12.bias": state["12.bias"] + 1}
    torch.save({"model": state, "ema": {"shadow": prefixed("module.", averaged)}}, tmp_path / "m.pth")
    for key, expected in (("model", state), ("ema", averaged), ("ema.shadow", averaged)):
        assert base_from(tmp_path / "m.pth", weights_key=key).digest == tensors.digest(expected)
    with pytest.raises(UserError, match="Did you mean 'model'"):
        base_from(tmp_path / "m.pth", weights_key="modl")


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    "split_up",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.2),
        nn.utils.weight_norm,
        nn.utils.parametrizations.weight_norm,
    ],
)
def test_pruned_and_weight_normed_checkpoints_load_into_the_plain_model(setup, cnn, tmp_path, split_up):
    split_up(cnn[3].to(memory_format=torch.contiguous_format))
    torch.save(cnn.state_dict(), tmp_path / "m.pth")
    inputs = setup.splits.test.inputs()
    torch.testing.assert_close(base_from(tmp_path / "m.pth").model(inputs), cnn(inputs), rtol=1e-4, atol=1e-4)


ROTATED = [*"1234567890"]  # the digits, in the order of a model's outputs


@pytest.mark.parametrize(
    "beside",
    [
        {"classes": ROTATED},
        {"class_to_idx": {name: index for index, name in enumerate(ROTATED)}},
        {"args": argparse.Namespace(class_names=np.array(ROTATED))},
        {},
    ],
)
def test_another_order_of_the_classes_is_followed_where_it_is_stated_and_else_refused(setup, cnn, tmp_path, beside):
    state = cnn.state_dict() | {name: cnn.state_dict()[name].roll(-1, 0) for name in ("12.weight", "12.bias")}
    torch.save({"state_dict": state, **beside}, tmp_path / "m.pth")
    if beside:
        inputs = setup.splits.test.inputs()
        torch.testing.assert_close(base_from(tmp_path / "m.pth").model(inputs), cnn(inputs))
    else:
        with pytest.raises(UserError, match=r"they take '0' for '9', '1' for '0'.*under the key 'classes'"):
            base_from(tmp_path / "m.pth")


@pytest.mark.parametrize(
    ("beside", "given"),
    [
        ({"mean": 0.0, "std": [1.0, 1.0, 1.0]}, {}),
        ({"args": argparse.Namespace(mean=(0, 0, 0), std=(255, 255, 255))}, {}),
        ({"mean": 0.9, "std": 0.9}, {"mean": 0, "std": 1}),
        ({}, {}),
    ],
)
def test_weights_get_the_normalization_that_is_stated_and_else_a_misfit_is_refused(cnn, tmp_path, beside, given):
    cnn[0].weight.data *= 2  # from pixels of -1 to 1, to pixels of 0 to 1
    cnn[1].running_mean += cnn[0].weight.data.sum((1, 2, 3)) / 2
    torch.save({"state_dict": cnn.state_dict(), **beside}, tmp_path / "m.pth")
    if beside:
        fed = base_from(tmp_path / "m.pth", **given).data.blueprint.preprocessing
        assert (fed.mean, fed.std) == ((0, 0, 0), (1, 1, 1))
    else:
        with pytest.raises(UserError, match=r"with --mean 0.5 --std 0.5, and \d+% with --mean .*Give the --mean"):
            base_from(tmp_path / "m.pth")
