"""A researcher's own code and checkpoints."""

import argparse
import copy
import json
import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import CPU, SHORT, command, json_lines, perform
from torch import nn

from explorer.engine import models
from explorer.errors import UserError
from explorer.jobs import bases, client
from explorer.spec import options, sweepfile, user_models
from explorer.spec.request import Request
from explorer.store import library, model_profiles, tensors
from explorer.tasks import finish
from explorer.wording import audits

NETS = """
import pathlib, torch
from torch import nn
from parts import WIDTH

class Viewing(nn.Module):
    def __init__(self, num_classes=3):
        super().__init__()
        self.conv, self.out = nn.Conv2d(3, WIDTH, 3), nn.Linear(WIDTH * 36, num_classes)
        self.unused = nn.Linear(2, 5)

    def forward(self, x):
        features = self.conv(x).relu().view(len(x), -1)
        return features, self.out(features)
"""


@pytest.fixture
def code(tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    (tmp_path / "parts.py").write_text("WIDTH = 4\n")
    return tmp_path


def resolved(folder=Path(), **given):
    return options.resolve_with_files(SHORT | {"order": "random"} | given, folder)


def test_own_code_runs_outlives_its_file_and_is_part_of_the_id(code):
    flags = "--batch-size", 16, "--epochs", 1, "--eval-points", 1, "--lr", 0.01, "--proxy", "grad-norm", "--json"
    runs = json_lines(command("run", "--model", "nets.py:Viewing", "--input-size", 8, *flags, cwd=code))
    assert [run["status"] for run in runs] == ["done"] * 3 and runs[0]["original"]["retain_test_acc"] > 85
    assert runs[0]["final"]["forget_test_acc"] < runs[0]["original"]["forget_test_acc"]
    assert user_models.names() == [runs[0]["model"]] and runs[0]["batchnorm"] == "frozen"
    assert user_models.read("nets:Viewing", code).sources == user_models.load(runs[0]["model"]).sources

    (code / "parts.py").write_text("WIDTH = 5\n")
    user_models.save(wider := user_models.read("nets.py:Viewing", code))
    for name, width in ((runs[0]["model"], 4), (wider.name, 5), (runs[0]["model"], 4)):
        assert models.build(models.blueprint(options.resolve({"model": name}), 10)).conv.out_channels == width


@pytest.mark.parametrize("package", [True, False])
def test_a_file_imports_its_neighbours_and_the_projects_modules(code, package):
    (code / "zoo").mkdir()
    (code / "zoo/net.py").write_text("import near, zoo.near\nfrom nets import Viewing as Net")
    for name in ("near", "__init__") if package else ("near",):
        (code / f"zoo/{name}.py").touch()
    user_models.save(own := user_models.read("zoo/net.py:Net", code))
    assert models.build(models.blueprint(options.resolve({"model": own.name}), 10)).out.out_features == 10


def test_code_that_does_not_work_is_refused_with_its_cause_and_not_offered(code):
    with pytest.raises(UserError, match=r"cannot take RGB images of 16×16 px.*--input-size"):
        resolved(code, model="nets.py:Viewing", input_size=16)
    assert not user_models.names()
    for model, message in (("gone.py:Net", "no file"), ("gone.away:Net", "no module"), ("parts.py:Net", "no attr")):
        with pytest.raises(UserError, match=message):
            user_models.save(own := user_models.read(model, code))
            models.build(models.blueprint(options.resolve({"model": own.name}), 10))


def test_an_installed_function_gets_the_number_of_classes():
    user_models.save(own := user_models.read("torchvision.models:squeezenet1_1"))
    model = models.build(models.blueprint(options.resolve({"model": own.name, "input_size": 32}), 7))
    assert own.installed and model(torch.zeros(2, 3, 32, 32)).shape == (2, 7)


def test_a_link_or_a_visitor_never_runs_code(code, monkeypatch):
    (code / "trap.py").write_text(f"open({str(code / 'ran')!r}, 'w')")
    monkeypatch.chdir(code)
    own = user_models.read("trap.py:Net")
    for name in ("trap.py:Net", "trap:Net", own.name, "notebook:Net"):
        with pytest.raises(UserError, match=r"model add|only there"):
            options.resolve({"model": name})
    user_models.save(own)
    monkeypatch.setattr("explorer.jobs.classroom.is_admitted", lambda _: True)
    with pytest.raises(UserError, match="only the built-in models"):
        client.submit([Request(settings=options.resolve({"model": own.name}))], "a student")
    assert model_profiles.lookup(options.resolve({"model": own.name})) and not (code / "ran").exists()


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
def test_checkpoints_as_people_save_them(problem, tmp_path, how, zipped):
    torch.save(SAVED[how](problem.model.state_dict()), tmp_path / "m.pth", _use_new_zipfile_serialization=zipped)
    base = base_from(tmp_path / "m.pth")
    assert base.digest == tensors.digest(base.model.state_dict()) == problem.provenance.base


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_refusal_names_the_true_cause_and_runs_nothing(problem, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state, path = problem.model.state_dict(), tmp_path / "m.pth"
    for held, message in (
        ({"model": state, "extra": Trap()}, r"\w+\.mkdir"),
        (copy.deepcopy(problem.model), "whole pickled model"),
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


def test_how_a_model_was_fed_and_a_word_when_it_is_near_chance(problem, tmp_path, worker):
    torch.save(problem.model.state_dict(), tmp_path / "m.pth")
    (tmp_path / "s.toml").write_text("mean = [0.5, 0.5, 0.5]\nstd = [[0.5], [0.1, 0.2, 0.3]]")
    asked = [(each.settings.mean, each.settings.std) for each in sweepfile.read(tmp_path / "s.toml").requests]
    assert asked == [("0.5,0.5,0.5", "0.5,0.5,0.5"), ("0.5,0.5,0.5", "0.1,0.2,0.3")]
    for bad in ({"mean": "123.7, 116, 103"}, {"std": 0}, {"mean": "0.1 0.2"}):
        with pytest.raises(UserError, match="one number, or three"):
            resolved(**bad)
    fed = {"weights": tmp_path / "m.pth", "input_size": 8, "mean": "(0.5, 0.5, 0.5)", "std": 0.5}
    (same,) = perform(job := Request(settings=resolved(**fed)))
    assert same.original == finish(problem.original()).evaluation and same.summary()["std"] == [0.5] * 3
    assert not client.notices(client.jobs_for([job], "auto", False))

    problem.model[-1].weight.data.zero_()  # one answer to every image, whatever base this machine trained
    torch.save(problem.model.state_dict(), tmp_path / "blind.pth")
    wrong = command("run", "--weights", tmp_path / "blind.pth", "--order", "random", "--json")
    assert "near chance" in wrong.stderr and "mean, std" in wrong.stderr and json.loads(wrong.stdout)["final"]
    assert "Ascending" not in wrong.stderr.partition("near chance")[0]


def test_the_given_mean_and_std_reach_the_model(problem, setups, tmp_path):
    torch.save(problem.model.state_dict(), tmp_path / "m.pth")
    settings = resolved(weights=tmp_path / "m.pth", mean="0.1, 0.2, 0.3", std=0.25)
    forget = finish(setups.get(settings, CPU)).problem.forget
    expected = (forget.inputs[forget.ids] / 255 - torch.tensor([0.1, 0.2, 0.3])) / 0.25
    torch.testing.assert_close(forget.tensors()[0], expected.permute(0, 3, 1, 2))


def test_an_audit_takes_the_users_own_retrained_model(problem, setups, tmp_path, worker):
    torch.save(problem.model.state_dict(), tmp_path / "m.pth")
    (run,) = perform(Request(settings=resolved(weights=tmp_path / "m.pth")), setups)
    perform(Request(kind="audit", settings=run.spec.comparison()), setups)
    assert "not like for like" in audits.notes(run, library.audit(run.id))[0]
    assert library.audit(run.id).retrained.forget_test_acc == 0
    (found,) = json_lines(command("audit", run.id, "--retrained", tmp_path / "m.pth", "--json"))
    assert found["retrained"] == found["original"] and found["cka"]["12"]["between"]["forget"] == pytest.approx(1)
