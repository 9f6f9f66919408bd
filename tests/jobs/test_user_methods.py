"""A user's own method, from a file and from Python."""

import copy

import psutil
import pytest
import torch
from support import METHOD, command, json_lines, shared_texts, until
from torch.nn import functional as F
from torch.utils.data import TensorDataset

import explorer
from explorer.errors import UserError
from explorer.jobs import client
from explorer.parsing import options
from explorer.parsing.files import resolve_with_files
from explorer.records.trajectories import Point
from explorer.spec.request import Request
from explorer.store import library
from explorer.user_files.user_code import user_methods

RUN = ["run", "--json", "--batch-size", 16, "--eval-points", 3, "--proxy", "loss", "--batchnorm", "frozen"]


@pytest.fixture
def digits(setup):
    train = setup.splits.forget + setup.splits.retain
    return TensorDataset(*train.tensors()), setup.splits.test.tensors()


def test_a_method_in_a_file_runs_with_its_parameters_and_its_source_is_part_of_the_id(tmp_path, worker):
    def run(*more):
        return json_lines(command(*RUN, "--method", "mine.py:push", "--order", "low-high", *more, cwd=tmp_path))[0]

    (tmp_path / "mine.py").write_text(METHOD)
    weak, strong = run(), run("--param", "strength=0.0002", "--param", "passes=2")
    assert (weak["param"], strong["param"]) == (None, {"strength": 0.0002, "passes": 2})
    assert 0 < weak["drift"] < strong["drift"] and weak["steps"] < strong["steps"]
    assert len(library.table(Point, [weak["id"]])) > 2
    assert run("--param", "passes=2,strength=2e-4")["id"] == strong["id"]

    refused = command(*RUN, "--method", "mine.py:push", "--param", "strenght=1", cwd=tmp_path)
    assert refused.returncode and "Did you mean 'strength'" in refused.stderr

    (tmp_path / "mine.py").write_text(METHOD.replace("lr=strength", "lr=0"))
    edited = run()
    assert edited["id"] != weak["id"] and edited["drift"] == 0
    (tmp_path / "mine.py").unlink()
    assert library.is_runnable(library.runs([weak["id"]])[0])


def test_no_link_or_page_loads_a_method(tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'loaded')!r}, 'w')\n{METHOD}")
    with pytest.raises(UserError, match="never loads code"):
        options.resolve({"method": f"{tmp_path / 'mine.py'}:push"})
    assert not (tmp_path / "loaded").exists() and not user_methods.names()


def test_a_method_that_never_ends_is_cancelled(tmp_path, worker):
    reached = tmp_path / "reached"
    (tmp_path / "mine.py").write_text(
        "import os, pathlib\ndef endless(model, forget, retain):\n    next(iter(forget))\n"
        f"    pathlib.Path({str(reached)!r}).write_text(str(os.getpid()))\n    while True: os.times()\n"
    )
    settings = resolve_with_files({"method": "mine.py:endless", "order": "random"}, folder=tmp_path)
    jobs = client.submit([Request(settings=settings)])
    process = psutil.Process(int(until(lambda: reached.exists() and reached.read_text())))
    client.cancel(jobs, client.OWNER)
    until(lambda: client.states(jobs)[0].status == "cancelled")
    assert not process.is_running()


def test_the_function_gets_the_runs_order_and_does_what_it_would_do_alone(cnn, digits, setup):
    seen = {}

    def ascend(model, forget, retain, *, rate=1e-5):
        seen["forget"], seen["again"], seen["retain"] = list(forget), list(forget), list(retain)
        optimizer = torch.optim.SGD(model.parameters(), lr=rate)
        for inputs, labels in forget:
            optimizer.zero_grad()
            (-F.cross_entropy(model(inputs), labels)).backward()
            optimizer.step()

    given = {"order": "high-low", "proxy": "loss", "batchnorm": "frozen", "batch_size": 16, "device": "cpu"}
    result = explorer.compare(cnn, *digits, forget_class=3, method=ascend, param={"rate": 5e-4}, **given)
    inputs, labels = map(torch.cat, zip(*seen["forget"], strict=True))
    alone = copy.deepcopy(cnn).eval()
    losses = F.cross_entropy(alone(inputs), labels, reduction="none")
    assert len(labels) == 138 and (losses.diff() <= 1e-6).all()
    assert torch.equal(inputs, torch.cat([batch for batch, _ in seen["again"]]))
    assert all(3 not in kept for _, kept in seen["retain"])

    ascend(alone, seen["forget"], [], rate=5e-4)
    torch.testing.assert_close(result.models["high-low", 0].state_dict(), alone.state_dict(), rtol=1e-4, atol=1e-6)


def test_a_function_that_fails_is_named_and_one_that_was_edited_has_another_name(cnn, digits):
    def run(method):
        return explorer.compare(cnn, *digits, forget_class=3, method=method, order="random", proxy="loss")

    def broken(model, forget, retain):
        raise KeyError("typo")

    with pytest.raises(ValueError, match=r"broken failed in line \d+ of test_user_methods.py. KeyError"):
        run(broken)
    one = run(lambda model, forget, retain: next(model.parameters()).data.mul_(0.9))
    other = run(lambda model, forget, retain: next(model.parameters()).data.mul_(0.8))
    assert one.runs.id[0] != other.runs.id[0]


def test_a_model_unlearned_elsewhere_gets_the_audit_that_compare_gives_it(cnn, digits):
    result = explorer.compare(cnn, *digits, forget_class=3, order="random", proxy="loss", batchnorm="frozen")
    unlearned = result.models["random", 0]
    before = copy.deepcopy(unlearned.state_dict())
    inside, outside = result.audit().iloc[0], explorer.audit(cnn, unlearned, *digits, forget_class=3).iloc[0]
    assert outside.equals(inside[outside.index]) and "retrained=model" in outside.conclusion
    assert outside["unlearned.forget_train_acc"] < outside["original.forget_train_acc"]
    torch.testing.assert_close(unlearned.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(ValueError, match="must have the original's tensors"):
        explorer.audit(cnn, torch.nn.Linear(2, 2), *digits, forget_class=3)


def test_a_methods_defaults_reach_no_report_or_bundle(tmp_path, worker):
    (tmp_path / "mine.py").write_text(METHOD.replace("passes=1", "passes=1, key='sk-4711'"))
    (run,) = json_lines(
        command(*RUN, "--method", "mine.py:push", "--order", "random", "--param", "passes=2", cwd=tmp_path)
    )
    for shared in shared_texts(tmp_path, run["id"]):
        assert "passes=2" in shared and "sk-4711" not in shared


def test_a_method_in_a_file_can_start_the_workers_of_its_own_loader(tmp_path, worker):
    own_loader = "    retain = torch.utils.data.DataLoader(retain.dataset, 16, num_workers=WORKERS)\n    optimizer ="
    drifts = []
    for count in "02":
        (tmp_path / "mine.py").write_text(METHOD.replace("    optimizer =", own_loader.replace("WORKERS", count)))
        drifts += [json_lines(command(*RUN, "--method", "mine.py:push", "--order", "random", cwd=tmp_path))[0]["drift"]]
    assert drifts[0] == drifts[1] > 0
