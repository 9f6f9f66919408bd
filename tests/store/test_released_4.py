"""What was released at cfc54ff stays. That version wrote `released/home-4.tar.xz`, `outputs-4.json` and `runs-4.csv`.

The home has published methods, a user's own, a computed order, a table of methods and a per-example audit.
"""

import io
import json
import shlex
import tarfile

import pandas as pd
import pytest
from support import command, json_lines, shared_texts
from test_released import RELEASED, at_least
from without_browser import shown

from explorer.loading import repeating
from explorer.store import local, sweeps

OUTPUTS = json.loads((RELEASED / "outputs-4.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    with tarfile.open(RELEASED / "home-4.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name, text in OUTPUTS["files"].items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def printed(line):
    return json_lines(command(*line.split(), "--json"))


def figures(run):
    return [run[name] for name in ("final", "original", "drift", "steps", "lr")]


def test_every_run_keeps_its_id_and_figures():
    listed = {run["id"]: run for run in printed("list")}
    assert list(listed) == OUTPUTS["list"]
    for old in [*OUTPUTS["sweep"], *(run for each in OUTPUTS["commands"] for run in each["printed"])]:
        assert figures(listed[old["id"]]) == figures(old) and at_least(listed[old["id"]]["param"], old["param"])


def test_every_column_of_its_runs_keeps_its_place_and_its_values():
    assert command("export", "--output", "runs.csv").returncode == 0
    old, new = pd.read_csv(RELEASED / "runs-4.csv"), pd.read_csv("runs.csv")
    pd.testing.assert_frame_equal(new.iloc[:, : old.shape[1]], old)


def test_with_its_upgrade_step_every_command_gives_the_figures_that_it_gave(worker):
    for each in OUTPUTS["commands"]:
        for new, old in zip(printed(f"{each['line']} {each['upgrade']}"), each["printed"], strict=True):
            assert figures(new) == figures(old), each["line"]
            assert (new["id"], new["seconds"]) == (old["id"], old["seconds"]) or new["method"] == "ssd", each["line"]


def test_a_reports_commands_give_the_figures_of_its_runs(worker):
    for run in (run for run in local.runs().values() if run.spec.method in ("ssd", "neggrad+", "salun")):
        (line,) = repeating.commands([run])
        (again,) = json_lines(command(*shlex.split(line)[1:], "--json"))
        assert figures(again) == figures(run.summary()), line


def test_its_per_example_audit_and_its_loss_attack_stay(worker):
    (audit,) = printed(f"audit {OUTPUTS['audit']['id']} --per-example --models 4")
    assert audit["mia"]["attack"] == "loss"
    for part in ("per_example", "unlearned", "retrained", "relearn", "table_rows"):
        assert at_least(audit[part], OUTPUTS["audit"][part]), part


def test_its_table_of_methods_keeps_its_figures_under_the_name_of_their_attack():
    (sweep,) = sweeps.listed()
    assert command("export", "--sweep", sweep, "--table", "--output", "table.csv").returncode == 0
    old, new = pd.read_csv(io.StringIO(OUTPUTS["table"])), pd.read_csv("table.csv")
    measures = ["forget_acc", "retain_acc", "test_acc", "mia_efficacy"]
    pd.testing.assert_frame_equal(new[measures], old[measures])
    assert set(old) <= set(new) and "Loss attack" in shown("sweeps", experiment=sweep)


def test_the_defaults_that_it_stored_of_a_users_method_are_not_shared(tmp_path):
    (own,) = [run for run in local.runs().values() if run.spec.method.startswith("mine.py")]
    assert "never-typed" in own.spec.param
    for text in shared_texts(tmp_path, own.id):
        assert "strength=0.9" in text and "never-typed" not in text
