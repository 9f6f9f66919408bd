"""A researcher's own code, weights and preprocessing."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from support import CPU, NETS, SHORT, command, json_lines, perform
from without_browser import shown

from explorer.errors import UserError
from explorer.jobs import client
from explorer.parsing import options, sweepfile
from explorer.parsing.files import resolve_with_files
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import library, model_profiles, weights
from explorer.tasks.images import zoo
from explorer.user_files import user_code
from explorer.user_files.user_code import user_models
from explorer.wording import audit_table, audits


@pytest.fixture
def code(tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    (tmp_path / "parts.py").write_text("WIDTH = 4\n")
    return tmp_path


def resolved(folder=Path(), **given):
    return resolve_with_files(SHORT | {"order": "random"} | given, folder)


def test_own_code_runs_outlives_its_file_and_is_part_of_the_id(code, worker):
    flags = "--batch-size", 16, "--epochs", 1, "--eval-points", 1, "--lr", 0.01, "--proxy", "grad-norm", "--json"
    runs = json_lines(command("run", "--model", "nets.py:Viewing", "--input-size", 8, *flags, cwd=code))
    assert [run["status"] for run in runs] == ["done"] * 3 and runs[0]["original"]["retain_test_acc"] > 85
    assert runs[0]["final"]["forget_test_acc"] < runs[0]["original"]["forget_test_acc"]
    assert user_models.names() == [runs[0]["model"]] and runs[0]["batchnorm"] == "frozen"
    assert user_code.read("nets:Viewing", code).sources == user_models.load(runs[0]["model"]).sources

    (code / "parts.py").write_text("WIDTH = 5\n")
    user_models.save(wider := user_code.read("nets.py:Viewing", code))
    for name, width in ((runs[0]["model"], 4), (wider.name, 5), (runs[0]["model"], 4)):
        assert zoo.build(zoo.make_blueprint(options.resolve({"model": name}), 10)).module.conv.out_channels == width


@pytest.mark.parametrize("package", [True, False])
def test_a_file_imports_its_neighbours_and_the_projects_modules(code, package):
    (code / "zoo").mkdir()
    (code / "zoo/net.py").write_text("import near, zoo.near\nfrom nets import Viewing as Net")
    for name in ("near", "__init__") if package else ("near",):
        (code / f"zoo/{name}.py").touch()
    user_models.save(own := user_code.read("zoo/net.py:Net", code))
    assert zoo.build(zoo.make_blueprint(options.resolve({"model": own.name}), 10)).module.out.out_features == 10


def test_code_that_does_not_work_is_refused_with_its_cause_and_not_offered(code):
    with pytest.raises(UserError, match=r"cannot take RGB images of 16×16 px.*--input-size"):
        resolved(code, model="nets.py:Viewing", input_size=16)
    assert not user_models.names()
    for model, message in (("gone.py:Net", "no file"), ("gone.away:Net", "no module"), ("parts.py:Net", "no attr")):
        with pytest.raises(UserError, match=message):
            user_models.save(own := user_code.read(model, code))
            zoo.build(zoo.make_blueprint(options.resolve({"model": own.name}), 10))


def test_an_installed_function_gets_the_number_of_classes():
    user_models.save(own := user_code.read("torchvision.models:squeezenet1_1"))
    model = zoo.build(zoo.make_blueprint(options.resolve({"model": own.name, "input_size": 32}), 7))
    assert own.installed and model(torch.zeros(2, 3, 32, 32)).shape == (2, 7)


def test_a_link_or_a_visitor_never_runs_code(code, monkeypatch):
    (code / "trap.py").write_text(f"open({str(code / 'ran')!r}, 'w')")
    monkeypatch.chdir(code)
    own = user_code.read("trap.py:Net")
    for name in ("trap.py:Net", "trap:Net", own.name, "notebook:Net"):
        with pytest.raises(UserError, match=r"model add|only there"):
            options.resolve({"model": name})
    user_models.save(own)
    monkeypatch.setattr("explorer.jobs.classroom.is_admitted", lambda _: True)
    with pytest.raises(UserError, match="only the built-in models"):
        client.submit([Request(settings=options.resolve({"model": own.name}))], "a student")
    assert model_profiles.lookup(options.resolve({"model": own.name})) and not (code / "ran").exists()


def test_how_a_model_was_fed_and_a_word_when_it_is_near_chance(cnn, setup, tmp_path, worker):
    torch.save(cnn.state_dict(), tmp_path / "m.pth")
    (tmp_path / "s.toml").write_text("mean = [0.5, 0.5, 0.5]\nstd = [[0.5], [0.1, 0.2, 0.3]]")
    asked = [(each.settings.mean, each.settings.std) for each in sweepfile.read(tmp_path / "s.toml").requests]
    assert asked == [("0.5,0.5,0.5", "0.5,0.5,0.5"), ("0.5,0.5,0.5", "0.1,0.2,0.3")]
    for bad in ({"mean": "123.7, 116, 103"}, {"std": 0}, {"mean": "0.1 0.2"}):
        with pytest.raises(UserError, match="one number, or three"):
            resolved(**bad)
    fed = {"weights": tmp_path / "m.pth", "input_size": 8, "mean": "(0.5, 0.5, 0.5)", "std": 0.5}
    (same,) = perform(job := Request(settings=resolved(**fed)))
    assert same.original == finish(setup.original.evaluate()).evaluation and same.summary()["std"] == [0.5] * 3
    assert not client.notices(client.jobs_for([job], "auto", False))

    cnn[-1].weight.data.zero_()  # one answer to every image, whatever base this machine trained
    torch.save(cnn.state_dict(), tmp_path / "blind.pth")
    wrong = command("run", "--weights", tmp_path / "blind.pth", "--order", "random", "--lr", 1e-5, "--json")
    assert "near chance" in wrong.stderr and "mean, std" in wrong.stderr and json.loads(wrong.stdout)["final"]
    assert "Unlearning" not in wrong.stderr.partition("near chance")[0]


def test_the_given_mean_and_std_reach_the_model(cnn, workspaces, tmp_path):
    torch.save(cnn.state_dict(), tmp_path / "m.pth")
    settings = resolved(weights=tmp_path / "m.pth", mean="0.1, 0.2, 0.3", std=0.25)
    forget = finish(workspaces.get(settings, CPU)).setup.splits.forget
    expected = (forget.data[forget.ids] / 255 - torch.tensor([0.1, 0.2, 0.3])) / 0.25
    torch.testing.assert_close(forget.tensors()[0], expected.permute(0, 3, 1, 2))


def test_an_audit_takes_the_users_own_retrained_model(cnn, workspaces, tmp_path, worker):
    torch.save(cnn.state_dict(), tmp_path / "m.pth")
    (run,) = perform(Request(settings=resolved(weights=tmp_path / "m.pth")), workspaces)
    perform(Request(kind="audit", settings=run.spec.comparison()), workspaces)
    audit = library.audit(run.id)
    assert audit.retrained is audit.gaps is audit.tug_of_war is None and audit.recalibrated["forget_test_acc"] > 80
    assert f"audit {run.id} --retrained FILE" in audits.conclusion(run, audit)
    assert "Retrained" not in audit_table.table({"Unlearned": audit})
    assert "Nothing is concluded" in shown("compare", runs=run.id, view="audit")

    fitting = weights.original_path(options.resolve({}).retrained.id)
    (found,) = json_lines(command("audit", run.id, "--retrained", fitting, "--json"))
    assert found["retrained"]["forget_test_acc"] == 0 and found["conclusion"].startswith("The class is")
    (found,) = json_lines(command("audit", run.id, "--retrained", tmp_path / "m.pth", "--json"))
    assert found["retrained"] == found["original"] and found["cka"]["12"]["between"]["forget"] == pytest.approx(1)
    assert "the original's very weights" in found["conclusion"]


ORDINARY = """
import torch
from torch import nn
from explorer.tasks.images.zoo import _cnn

def softmax():
    return _cnn(10).append(nn.Softmax(1))

def gray():
    model = _cnn(10)
    model[0] = nn.Conv2d(1, 32, 3, padding=1, bias=False)
    return model

class Normalizing(nn.Sequential):
    def __init__(self):
        super().__init__(*_cnn(10))
        self.register_buffer("mean", torch.full((3, 1, 1), 0.5), persistent=False)
        self.register_buffer("std", torch.full((3, 1, 1), 0.5), persistent=False)

    def forward(self, x):
        return super().forward((x - self.mean) / self.std)

def pretrained():
    model = _cnn(10)
    model.load_state_dict(torch.load(%r))
    return model
"""


def ordinary(name, folder):
    (folder / "ordinary.py").write_text(ORDINARY % str(folder / "m.pth"))
    user_models.save(own := user_code.read(f"ordinary.py:{name}", folder))
    return own.name


@pytest.mark.parametrize("name", ["softmax", "gray", "Normalizing"])
def test_a_model_with_a_softmax_one_channel_or_its_own_normalizing_gives_the_plain_ones_figures(cnn, tmp_path, name):
    state, given = cnn.state_dict(), {"weights": tmp_path / "m.pth", "batchnorm": "frozen", "lr": 4e-3}
    torch.save(state, tmp_path / "m.pth")
    (plain,) = perform(Request(settings=resolved(**given)))
    if name == "gray":
        torch.save(state | {"0.weight": state["0.weight"].sum(1, keepdim=True)}, tmp_path / "m.pth")
    (run,) = perform(Request(settings=resolved(**given, model=ordinary(name, tmp_path))))
    assert run.original == plain.original and plain.final.forget_train_acc < 90 and not run.spec.ascent_dropout
    assert run.final.forget_train_acc < 90 if name == "gray" else run.final == plain.final


def test_code_that_builds_a_trained_model_gets_no_reference_from_our_recipe(cnn, tmp_path):
    torch.save(cnn.state_dict(), tmp_path / "m.pth")
    settings = options.resolve(SHORT | {"model": ordinary("pretrained", tmp_path), "order": "random"})
    shutil.copy(weights.original_path(options.resolve({}).original.id), weights.original_path(settings.original.id))
    (run,) = perform(Request(settings=settings))
    perform(Request(kind="audit", settings=settings))
    assert "builds it with trained weights" in audits.conclusion(run, library.audit(run.id))
    assert not weights.original_path(settings.retrained.id).exists()


def test_the_command_line_holds_a_model_to_the_contract_and_takes_the_choice_of_output(tmp_path, worker):
    two_exits = NETS.replace(
        "return features, self.out(features)", "return self.out(features.flip(1)), self.out(features)"
    )
    patched = NETS.replace(
        "        self.unused",
        "        inner = self.out.forward\n        self.out.forward = lambda x: inner(x)\n        self.unused",
    )
    for name, text in {"exits.py": two_exits, "patched.py": patched, "parts.py": "WIDTH = 2"}.items():
        (tmp_path / name).write_text(text)
    words = "run", "--recipe", "paper", "--lr", 1e-3, "--epochs", 1, "--batch-size", 64, "--order", "random", "--model"
    assert "still computes with the original's" in command(*words, "patched.py:Viewing", cwd=tmp_path).stderr
    assert "--model-output 1" in command(*words, "exits.py:Viewing", cwd=tmp_path).stderr
    (run,) = json_lines(command(*words, "exits.py:Viewing", "--model-output", 1, "--json", cwd=tmp_path))
    assert (run["status"], run["model_output"]) == ("done", "1")
