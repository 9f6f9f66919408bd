"""What was released at b724c9a stays. That version wrote `released/home-3.tar.xz`, `outputs-3.json` and `bundle-1.zip`.

The home has runs of every method, searches, an audit, a sweep, an import, a saved notebook result, a cancelled run and
one whose BatchNorm ablation was cut short.
"""

import io
import json
import tarfile

import numpy as np
import pandas as pd
import pytest
import torch
from support import command, json_lines
from test_released import RELEASED, at_least
from without_browser import shown

import explorer
from explorer.records.trajectories import Step
from explorer.store import library, local, sweeps
from explorer.wording.per_example import WEAKER_TEST

OUTPUTS = json.loads((RELEASED / "outputs-3.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    with tarfile.open(RELEASED / "home-3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name, text in OUTPUTS["files"].items():
        (tmp_path / name).write_text('schedule = "step-matched"\n' * name.endswith(".toml") + text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def printed(line):
    """Run a command, with the changelog's upgrade step if it names a method."""
    line += " --schedule step-matched" * ("--method" in line)
    return json_lines(command(*line.split(), "--json"))


def test_every_command_prints_what_it_printed_without_running_again(worker):
    for line, expected in [*OUTPUTS["commands"].items(), ("sweep sweep.toml", OUTPUTS["sweep"])]:
        assert all(at_least(new, old) for new, old in zip(printed(line), expected, strict=True)), line
    (audit,) = printed(f"audit {OUTPUTS['audit']['id']}")
    assert at_least(audit | {"conclusion": audit["conclusion"].removesuffix(f" {WEAKER_TEST}")}, OUTPUTS["audit"])
    assert [run["id"] for run in printed("list")] == OUTPUTS["list"]


def test_the_exports_keep_their_columns_and_values(tmp_path):
    command("export", "--output", "runs.csv")
    assert [name for name in pd.read_csv("runs.csv") if name in OUTPUTS["csv"]] == OUTPUTS["csv"]
    command("export", OUTPUTS["audit"]["id"], "--samples", "--output", "samples.csv")
    pd.testing.assert_frame_equal(pd.read_csv("samples.csv"), pd.read_csv(io.StringIO(OUTPUTS["samples"])))


def test_its_links_and_sweeps_open():
    assert "Forgetting '3'" in shown("run", **OUTPUTS["link"])
    sizes = {sweep.title: len(library.sweep_runs(sweep)) for sweep in sweeps.listed().values()}
    assert sizes == {"Two methods": 4, "From a notebook": 1}
    assert library.runs([OUTPUTS["cancelled"]])[0].status == "cancelled"
    for view in ("pictures", "cause", "audit"):
        assert "Accuracy in percent" in shown("compare", runs=",".join(OUTPUTS["list"]), view=view)


def test_its_runs_come_out_the_same_when_they_are_run_again(worker):
    drifts = {run: [step.drift for step in local.rows(Step, [run])] for run in OUTPUTS["list"]}
    local.delete(OUTPUTS["list"])
    for line, expected in OUTPUTS["commands"].items():
        for new, old in zip(printed(line), expected, strict=True):
            assert new["seconds"] != old["seconds"] and (new["id"], new["steps"]) == (old["id"], old["steps"])
            for part in ("final", "weights_only", "statistics_only"):
                assert new[part] == pytest.approx(old[part], abs=100 / 31), line  # one image
            np.testing.assert_allclose(
                [step.drift for step in local.rows(Step, [new["id"]])], drifts[old["id"]], rtol=1e-3
            )


def test_an_ablation_that_was_cut_short_is_completed_and_its_run_is_left_alone(worker):
    (before,) = library.runs([OUTPUTS["without ablation"]])
    (after,) = printed(f"{next(iter(OUTPUTS['commands']))} --order random --seeds 1")
    assert before.weights_only is None and after["weights_only"] and after["statistics_only"]
    assert after | {"weights_only": None, "statistics_only": None} == before.summary() | {"metric": [], "metrics": {}}


def test_its_bundle_opens_in_an_empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "empty"))
    assert "Imported 1 run" in command("import", RELEASED / "bundle-1.zip").stdout
    assert at_least(*printed("list"), OUTPUTS["imported"])


def test_the_apis_result_keeps_its_columns():
    inputs = torch.randn(40, 4)
    data, model = (inputs, (inputs[:, 0] > 0).long()), torch.nn.Linear(4, 2)
    model.weight.data = torch.tensor([[-1.0, 0, 0, 0], [1, 0, 0, 0]])
    result = explorer.compare(model, data, data, forget_class=0, lr=0.1, order="random", batch_size=8)
    for part, names in OUTPUTS["api"].items():
        assert set(names) <= set(result.audit() if part == "audit" else getattr(result, part)), part
