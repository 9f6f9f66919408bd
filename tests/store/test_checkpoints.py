"""Checkpoints as researchers save them."""

import argparse
import copy
import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import CPU, SHORT
from torch import nn

from explorer.errors import UserError
from explorer.jobs import bases
from explorer.spec import options
from explorer.store import tensors
from explorer.tasks import finish


def resolved(folder=Path(), **given):
    return options.resolve_with_files(SHORT | {"order": "random"} | given, folder)


def base_from(path, **given):
    spec = resolved(weights=path, **given).base
    return finish(bases.load_or_train(spec, finish(bases.load_materials(spec, CPU))))


def prefixed(prefix, state):
    return OrderedDict((prefix + name, tensor) for name, tensor in state.items())


BESIDE = {"best": np.float64(0.9), "args": argparse.Namespace(lr=0.1, out=Path("runs")), "losses": np.arange(3.0)}


SAVED = {
    "under net": lambda state: {"net": state, "acc": 93.1},
    "with arguments": lambda state: {"model": state, "ema": prefixed("x", state), **BESIDE},
    "under any lone key": lambda state: {"run": {"best_so_far": state}, "epoch": 3},
    "two wrappers": lambda state: prefixed("_orig_mod.module.", state),
    "lightning": lambda state: {"state_dict": prefixed("model.", state) | {"loss.weight": torch.ones(10)}},
    "its own normalizer": lambda state: state | {"normalize.mean": torch.full((3,), 0.5)},
}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("how", SAVED)
def test_checkpoints_as_people_save_them(cnn, setup, tmp_path, how, zipped):
    torch.save(SAVED[how](cnn.state_dict()), tmp_path / "m.pth", _use_new_zipfile_serialization=zipped)
    base = base_from(tmp_path / "m.pth")
    assert base.digest == tensors.digest(base.model.module.state_dict()) == setup.provenance.base


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_refusal_names_the_true_cause_and_runs_nothing(cnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state, path = cnn.state_dict(), tmp_path / "m.pth"
    for held, message in (
        ({"model": state, "extra": Trap()}, r"\w+\.mkdir"),
        (copy.deepcopy(cnn), "whole pickled model"),
        ({"teacher": state, "student": state}, "several state dicts, under teacher, student"),
        (prefixed("a.", state) | prefixed("b.", state), "several times"),
        ({"epoch": 3}, "no state dict, only the keys epoch"),
        (state | {"normalize.mean": torch.tensor([0.4, 0.5, 0.6])}, "Add: --mean 0.4,0.5,0.6"),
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


def test_the_cifar_resnet_is_the_usual_one_under_both_namings(tmp_path):
    """Against the architecture written out from He et al.'s description."""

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
