"""Helpers that several test files use."""

import base64
import gzip
import json
import os
import re
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import chdir, suppress
from pathlib import Path

import click
import numpy as np
import psutil
import torch
import warm_start
from click.testing import CliRunner
from PIL import Image

from explorer.cli import cli, terminal
from explorer.errors import reported
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import comparisons

CPU = torch.device("cpu")
REAL_DATA = os.environ.get("EXPLORER_TEST_DATA")  # the folder with the archives of real images
SHORT = {"batch_size": 16, "epochs": 1, "eval_points": 3, "lr": 1e-4}
COMMAND = [sys.executable, "-m", "explorer"]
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
METHOD = """
import torch
from torch.nn import functional as F

def push(model, forget, retain, *, strength=0.0001, passes=1):
    optimizer = torch.optim.SGD(model.parameters(), lr=strength)
    for _ in range(passes):
        for (x, y), (kept_x, kept_y) in zip(forget, retain):
            optimizer.zero_grad()
            (F.cross_entropy(model(kept_x), kept_y) - F.cross_entropy(model(x), y)).backward()
            optimizer.step()
"""


def request(kind="comparison", **given):
    return Request(kind=kind, settings=options.resolve(SHORT | {"recipe": "quick"} | given))


def perform(asked, workspaces=None, device=CPU):
    """Carry out a request in this process, as a worker would. Returns its runs."""
    finish(execute(asked, workspaces or Workspaces(), device))
    return comparisons.results([asked.settings])


def compare(**given):
    return perform(request(**given))


def command(*words, cwd=".", input=None):
    """Run a command in this process, which saves the seconds of its imports."""

    @click.command()
    def main():
        with reported(terminal.exit_with_error):
            cli(list(map(str, words)), prog_name="unlearning-explorer")

    with chdir(cwd):
        result = CliRunner().invoke(main, input=input, catch_exceptions=False)
    return subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr)


def command_in_a_process(*words, **more):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, encoding="utf-8", timeout=600, **more)


def json_lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def until(condition, seconds=120):
    """Wait for something to be true. The limit is there to end a hung test, not to time it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def workers(home):
    """The worker processes of one home."""
    found = warm_start.workers(home)
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            if "explorer.jobs.worker" in (process.info["cmdline"] or ()):
                found += [process] if process.environ().get("EXPLORER_HOME") == str(home) else []
    return found


def stop_workers(home):
    for process in workers(home):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    until(lambda: not workers(home))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def picture(label, index, side=16):
    """Noise whose tint gives its class away."""
    pixels = np.random.RandomState(1000 * label + index).randint(0, 120, (side, side, 3), np.uint8)
    pixels[..., label % 3] += 120
    return Image.fromarray(pixels)


def image_folder(root: Path, classes=("ant", "bee", "cow"), train=10, test=5, splits=("train", "test")):
    for label, name in enumerate(classes):
        for split, indices in zip(splits, (range(train), range(train, train + test)), strict=True):
            (root / split / name).mkdir(parents=True, exist_ok=True)
            for index in indices:
                picture(label, index).save(root / split / name / f"{index:03}.png")
    return root


def shared_texts(folder, *runs):
    """All the text in a report of some runs or of a sweep, and all that in their bundle."""
    for name in ("report.html", "runs.zip"):
        assert command("export", *runs, "--output", folder / name).returncode == 0
    report = (folder / "report.html").read_text("utf-8")
    packed = re.findall(r'data-component="\w+" data-payload="([^"]+)"', report)
    with zipfile.ZipFile(folder / "runs.zip") as bundle:
        bundled = "".join(bundle.read(name).decode() for name in bundle.namelist())
    return report + "".join(gzip.decompress(base64.b64decode(each)).decode() for each in packed), bundled
