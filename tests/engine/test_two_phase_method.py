"""A new method is one file: the example of CONTRIBUTING.md touches nothing else."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest
from support import command, compare, json_lines
from without_browser import opened, shown

from explorer.errors import UserError
from explorer.parsing import options
from explorer.paths import APP, PACKAGE
from explorer.pieces.method import METHODS
from explorer.records.trajectories import Point, Step
from explorer.store import library, local, sweeps

(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (APP / "CONTRIBUTING.md").read_text("utf-8"), re.S)


@pytest.fixture
def registered(tmp_path):
    (tmp_path / "impair_repair.py").write_text(EXAMPLE)
    runpy.run_path(str(tmp_path / "impair_repair.py"))
    yield
    del METHODS["impair-repair"]


def test_the_file_alone_puts_the_method_and_its_parameter_in_the_options_and_loads_no_torch(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "explorer", ignore=shutil.ignore_patterns("results"))
    (tmp_path / "explorer/engine/methods/impair_repair.py").write_text(EXAMPLE)
    program = "import sys; sys.modules['torch'] = None; from explorer.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", program, "run", "--help"], cwd=tmp_path, text=True)
    assert "bad-teacher,impair-repair" in "".join(printed.split()) and "descent_epochs" in printed


def test_its_first_phase_is_ascent_and_its_second_lowers_the_retain_loss(registered):
    given = {"order": "high-low", "batchnorm": "frozen", "lr": 1e-3}
    (ascent,), (both,) = compare(**given), compare(**given, method="impair-repair", param="descent_epochs=2")
    assert (ascent.steps, both.steps) == (9, 27)
    assert [step[1:] for step in local.rows(Step, [both.id])[:9]] == [
        step[1:] for step in local.rows(Step, [ascent.id])
    ]
    retain_loss = library.table(Point, [both.id]).set_index("step").retain_loss
    assert retain_loss[27] < retain_loss[9] > retain_loss[0]


def test_it_is_swept_by_its_parameter_and_offered_on_the_pages(registered, tmp_path, worker):
    grid = "method = 'impair-repair'\nparam.descent_epochs = [1, 2]\nlr = 1e-4\nbatch_size = 69\norder = 'random'"
    (tmp_path / "sweep.toml").write_text(grid)
    runs = json_lines(command("sweep", tmp_path / "sweep.toml", "--json"))
    assert [(run["param"], run["steps"]) for run in runs] == [({"descent_epochs": 1}, 6), ({"descent_epochs": 2}, 8)]
    assert "Impair, then repair" in shown("sweeps", experiment=next(iter(sweeps.listed())))

    page = opened("run", ["more"], method="impair-repair", param="descent_epochs=3")
    (picker,) = [box for box in page.selectbox if box.label == "Method"]
    assert picker.options[picker.index] == "Impair, then repair" and page.query_params["param"] == "descent_epochs=3"


def test_a_parameter_is_typed_and_moves_no_id_at_its_default():
    def run_id(**given):
        return options.resolve({"method": "npo", "schedule": "step-matched", "lr": 1e-4} | given).runs()[0].id

    assert run_id() == run_id(param="beta=1") != run_id(param="beta=0.5") == run_id(param=" beta = 5e-1 ")
    for wrong, message in (("beta=-1", "greater than 0"), ("bta=1", "Did you mean 'beta'"), ("beta", "NAME=VALUE")):
        with pytest.raises(UserError, match=message):
            run_id(param=wrong)
