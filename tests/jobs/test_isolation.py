"""A user's model that hangs or exits costs its own job, and no other."""

import signal
import subprocess
import sys

import psutil
import pytest
from support import COMMAND, command, request, stop_workers, until, workers

from explorer.jobs import client
from explorer.user_files import user_code
from explorer.user_files.user_code import user_models

UNRULY = """
import os, pathlib, re, sys, torch
from torch import nn

class Unruly(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(192, 10))

    def forward(self, x):
        if %s:
            pathlib.Path(%r).write_text(str(os.getpid()))
            %s
        return super().forward(x)
"""
HANG = "re.match('(a*)*b', 'a' * 99)"  # it holds the interpreter's lock, so no thread can step in


def write_model(folder, misdeed, when="torch.is_grad_enabled()"):
    (folder / "unruly.py").write_text(UNRULY % (when, str(folder / "reached"), misdeed))


def submit_unruly(folder, misdeed):
    write_model(folder, misdeed)
    user_models.save(own := user_code.read("unruly.py:Unruly", folder))
    return client.submit([request(model=own.name)])[0]


def ended(job):
    return until(lambda: next((each for each in client.states([job]) if not each.active), None))


def process_that_reached(folder):
    return psutil.Process(int(until(lambda: (folder / "reached").exists() and (folder / "reached").read_text())))


@pytest.mark.parametrize(("misdeed", "said"), [("sys.exit(3)", "SystemExit: 3"), ("os._exit(3)", "status 3")])
def test_a_model_that_exits_fails_its_own_job_by_name(tmp_path, worker, misdeed, said):
    failed = ended(submit_unruly(tmp_path, misdeed))
    assert failed.status == "failed" and "unruly.py:Unruly" in failed.error and said in failed.error
    assert ended(client.submit([request(order="random")])[0]).status == "done"


def test_others_go_on_beside_a_model_that_hangs_and_cancelling_ends_it(home, tmp_path):
    hung = submit_unruly(tmp_path, HANG)
    child, (worker,) = process_that_reached(tmp_path), workers(home)
    try:
        assert ended(client.submit([request(order="random")])[0]).status == "done"
        client.cancel([hung], client.OWNER)
        assert ended(hung).status == "cancelled" and not child.is_running() and workers(home) == [worker]
    finally:
        stop_workers(home)
        if child.is_running():
            child.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_ctrl_c_ends_a_model_that_hangs_as_it_is_first_tried(tmp_path):
    write_model(tmp_path, HANG, when="True")
    with subprocess.Popen([*COMMAND, "run", "--model", "unruly.py:Unruly"], cwd=tmp_path) as process:
        child = process_that_reached(tmp_path)
        process.send_signal(signal.SIGINT)
    until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert process.returncode == 130 and not user_models.names()


def test_a_model_that_exits_as_it_is_first_tried_is_named(tmp_path):
    write_model(tmp_path, "sys.exit()", when="True")
    result = command("run", "--model", "unruly.py:Unruly", cwd=tmp_path)
    assert result.returncode == 2 and "unruly.py:Unruly ended Python" in result.stderr
