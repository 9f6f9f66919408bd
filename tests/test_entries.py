"""An optimizer, a model and a setting, each added as CONTRIBUTING.md says. Pieces are in `test_new_pieces.py`."""

import shutil
import subprocess
import sys
from functools import partial

import plotly.graph_objects as go
import torch
from support import compare

from explorer.charts import comparison, screen
from explorer.engine import trainer
from explorer.parsing import options
from explorer.paths import PACKAGE
from explorer.records.trajectories import Point, Step
from explorer.spec import catalog
from explorer.store import library
from explorer.tasks.images import zoo
from explorer.tasks.images.preprocessing import Preprocessing


def legend(runs):
    ids = [run.id for run in runs]
    figure = go.Figure(
        screen.figure(comparison.figures(runs, library.table(Point, ids), library.table(Step, ids))["forget_acc"])
    )
    return [trace.name for trace in figure.data if trace.showlegend]


def test_an_optimizer(monkeypatch):
    monkeypatch.setitem(trainer.OPTIMIZERS, "rms", partial(torch.optim.RMSprop, alpha=0.5))
    monkeypatch.setitem(catalog.OPTIMIZERS, "rms", catalog.Entry("RMSprop", ""))
    runs = compare(optimizer="rms", order="random", lr=1e-6) + compare(order="random", lr=1e-6)
    assert legend(runs) == ["SGD with momentum", "RMSprop"] and runs[0].drift > runs[1].drift


def test_a_model(monkeypatch):
    def linear(origin, size, arguments):
        def network(num_classes):
            return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * size**2, num_classes))

        return zoo.Blueprint(network, arguments, Preprocessing(size, (0.5,) * 3, (0.5,) * 3))

    monkeypatch.setitem(zoo.MODELS, "linear", linear)
    monkeypatch.setitem(catalog.MODELS, "linear", catalog.ModelChoice("Linear", "", False, 0.001, 1))
    runs = compare(model="linear", order="random")
    assert legend(runs) == ["Random"] and runs[0].original.test_acc > 80


USE = """
from explorer.cli import running
from explorer.parsing.command_line import command_line
from explorer.records.runs import Run
from explorer.parsing import sweepfile
from explorer.parsing import options
plain, warm = options.resolve({}), options.resolve({"warmth": "2,5"})
assert "warmth" in [option.name for option in running.run.params] and "warmth" in Run.columns()
assert options.resolve(options.to_text(warm)).warmth == 2.5 and "--warmth 2.5" in command_line(warm, "3")
assert len(sweepfile.expand("", [{"warmth": [1, 2]}], options.resolve).runs()) == 6
print(plain.runs()[0].id, warm.runs()[0].id)
"""


def test_a_setting(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "explorer")
    file, last = tmp_path / "explorer/spec/setting_groups.py", "    rescore: Annotated"
    field = '    warmth: float = Field(default=1.0, description="New.")\n'
    file.write_text(file.read_text("utf-8").replace(last, field + last), "utf-8")
    plain, warm = subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path, text=True).split()
    assert plain == options.resolve({}).runs()[0].id != warm
