import json
import shutil
import signal
import sqlite3
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from safetensors.torch import load_file
from support import COMMAND, command, compare, image_folder, json_lines, until

from explorer.cli import cli
from explorer.errors import UserError
from explorer.spec import catalog
from explorer.store import database, library, local, weights

SHORT = ("--batch-size", 16, "--epochs", 1)


def here(*words):
    """A command in this process, for those that need no worker."""
    return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


def test_run_audit_and_export(tmp_path):
    runs = json_lines(command("run", *SHORT, "--seeds", "0,1", "--json"))
    assert [(run["order"], run["seed"]) for run in runs] == [
        (order, seed) for seed in (0, 1) for order in ("random", "low-high", "high-low")
    ]
    for run in runs:
        assert (run["status"], run["dataset"], run["model"], run["steps"], run["backend"]) == (
            "done",
            "digits",
            "cnn",
            9,
            "local",
        )
        assert list(run["original"]) == list(run["final"]) == list(catalog.ACCURACIES) and run["drift"] > 0
    assert json_lines(command("run", *SHORT, "--seeds", "0,1", "--json")) == runs  # durations too: nothing ran again
    forget = pd.Series([run["final"]["forget_test_acc"] for run in runs[::3]])
    assert f"{forget.mean():.1f} ± {forget.std():.1f}" in here("run", *SHORT, "--seeds", "0,1").stdout

    (audit,) = json_lines(command("audit", runs[2]["id"], "--json"))
    for part in ("weights_only", "statistics_only", "recalibrated", "retrained"):
        assert list(audit[part]) == list(catalog.ACCURACIES)
    assert audit["unlearned"] == runs[2]["final"] and audit["mia"] and audit["probe"]
    assert "Tug of war" in here("audit", runs[2]["id"]).stdout

    here("export", "--output", tmp_path / "runs.csv")
    rows = pd.read_csv(tmp_path / "runs.csv", dtype={"id": str}).set_index("id")
    assert rows.retain_test_acc.to_dict() == pytest.approx({run["id"]: run["final"]["retain_test_acc"] for run in runs})

    stored = load_file(path := weights.run_path(runs[0]["id"]))["0.weight"].clone()
    path.write_bytes(path.read_bytes()[:999])
    here("export", runs[0]["id"], "--output", tmp_path / "final.safetensors")
    assert load_file(tmp_path / "final.safetensors")["0.weight"].equal(stored)

    (diverged,) = json_lines(command("run", "--lr", "1e6", "--order", "random", "--json"))
    assert (diverged["status"], diverged["final"], diverged["drift"]) == ("diverged", None, None)
    absent = command("run", "--device", "cuda:99", "--json")
    assert absent.returncode == 2 and "no device 'cuda:99'" in absent.stderr and "Traceback" not in absent.stderr
    assert [json.loads(line)["status"] for line in absent.stdout.splitlines()] == ["failed"] * 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", "--lr", "-1"), "learning rate"),
        (("run", "--scores", "absent.csv"), "absent.csv: No such file"),
        (("audit", "nonsense"), "no run nonsense"),
    ],
)
def test_a_mistake_exits_2_with_a_message(words, message):
    result = command(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_ctrl_c_cancels_and_keeps_the_points():
    with subprocess.Popen([*COMMAND, "run", "--epochs", "200", "--json"], stdout=subprocess.PIPE) as process:
        until(lambda: len(local.points(list(local.runs()))) > 6)
        process.send_signal(signal.SIGINT)
        runs = [json.loads(line) for line in process.communicate(timeout=120)[0].splitlines()]
    assert process.returncode == 130
    assert [(run["status"], run["final"]) for run in runs] == [("cancelled", None)] * 3
    assert all(0 < run["steps"] == len(library.steps([run["id"]])) for run in runs)


def test_own_data_from_folder_to_spreadsheet(tmp_path):
    root = image_folder(tmp_path / "images", ("=1+1", "猫"))
    (root / "train/猫/broken.png").touch()
    report = here("data", "add", "@pets", root).stdout
    assert "20 training and 10 test images" in report and "Skipped train/猫/broken.png" in report
    assert "@pets" in here("data", "list").stdout
    shutil.rmtree(root)
    for name in ("=1+1", "猫"):
        compare(dataset="@pets", forget_class=name, order="random")
    here("export", "--output", tmp_path / "runs.csv")
    assert (tmp_path / "runs.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = pd.read_csv(tmp_path / "runs.csv")
    assert (set(rows.forget_class_name), set(rows.dataset)) == ({"'=1+1", "猫"}, {"'@pets"})


def test_shipped_runs_export_and_show_their_audit(tmp_path):
    here("export", "--cached", "--output", tmp_path / "cached.csv")
    here("export", "--output", tmp_path / "none.csv")
    cached, none = pd.read_csv(tmp_path / "cached.csv"), pd.read_csv(tmp_path / "none.csv")
    assert len(cached) > 500 and none.empty and list(cached) == list(none)
    audited, plain = (library.experiment_table(name).id.iloc[-1] for name in ("digits-defaults", "digits-shuffles"))
    assert json.loads(here("audit", audited, "--json").stdout)["retrained"]["forget_test_acc"] == 0
    with pytest.raises(UserError, match=r"carries no audit.*\nunlearning-explorer run --dataset digits"):
        here("audit", plain)


def test_a_store_from_a_newer_version_is_left_alone(home):
    (run,) = compare(order="random")
    with sqlite3.connect(home / "store.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
        result = command("run")
        assert result.returncode == 2 and "newer version" in result.stderr
        db.execute(f"PRAGMA user_version = {database.FORMAT}")
    assert library.runs([run.id]) == [run]
