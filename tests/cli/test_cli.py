import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file
from support import COMMAND, command, command_in_a_process, compare, image_folder, json_lines, until, workers

from explorer.paths import CACHE
from explorer.records.trajectories import Point, Step
from explorer.store import database, library, local, weights

SHORT = ("--batch-size", 16, "--epochs", 1)

ACCURACIES = ["forget_train_acc", "retain_train_acc", "forget_test_acc", "retain_test_acc"]


def test_run_audit_and_export(tmp_path, worker):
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
        assert list(run["original"]) == list(run["final"]) == ACCURACIES and run["drift"] > 0
    assert json_lines(command("run", *SHORT, "--seeds", "0,1", "--json")) == runs  # durations too: nothing ran again
    forget = pd.Series([run["final"]["forget_test_acc"] for run in runs[::3]])
    assert f"{forget.mean():.1f} ± {forget.std():.1f}" in command("run", *SHORT, "--seeds", "0,1").stdout

    (audit,) = json_lines(command("audit", runs[2]["id"], "--json"))
    for part in ("weights_only", "statistics_only", "recalibrated", "retrained"):
        assert list(audit[part]) == ACCURACIES
    assert audit["unlearned"] == runs[2]["final"] and audit["mia"] and audit["probe"]
    assert "Tug of war" in command("audit", runs[2]["id"]).stdout

    command("export", "--output", tmp_path / "runs.csv")
    rows = pd.read_csv(tmp_path / "runs.csv", dtype={"id": str}).set_index("id")
    assert rows.retain_test_acc.to_dict() == pytest.approx({run["id"]: run["final"]["retain_test_acc"] for run in runs})

    stored = load_file(path := weights.run_path(runs[0]["id"]))["0.weight"].clone()
    path.write_bytes(path.read_bytes()[:999])
    command("export", runs[0]["id"], "--output", tmp_path / "final.safetensors")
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
    result = command_in_a_process(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_ctrl_c_and_a_schedulers_signals_cancel_and_keep_the_points(home):
    def stopped_by(number, seed, before=lambda _: None):
        words = [*COMMAND, "run", "--epochs", "200", "--seeds", str(seed), "--json"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
            until(lambda: len(local.rows(Point, [r.id for r in local.runs().values() if r.spec.seed == seed])) > 6)
            before(process)
            process.send_signal(number)
            printed, said = process.communicate(timeout=120)
        assert process.returncode == 130
        return [json.loads(line) for line in printed.splitlines()], said

    for seed, number in enumerate((signal.SIGINT, signal.SIGTERM, signal.SIGHUP)):
        runs, _ = stopped_by(number, seed)
        assert [(run["status"], run["final"]) for run in runs] == [("cancelled", None)] * 3
        assert all(0 < run["steps"] == len(library.table(Step, [run["id"]])) for run in runs)

    (worker,) = workers(home)

    def suspend(process):
        with database.connect(write=True):  # so that the worker is not stopped in the middle of a write
            worker.suspend()
        next(line for line in process.stderr if f"process {worker.pid}, is not responding" in line)

    _, said = stopped_by(signal.SIGINT, 9, suspend)
    assert "Cancelling." in said and "It will do no more of this work" in said
    worker.resume()
    until(lambda: {run.status for run in local.runs().values()} == {"cancelled"})


def test_own_data_from_folder_to_spreadsheet(tmp_path):
    root = image_folder(tmp_path / "images", ("=1+1", "猫"))
    (root / "train/猫/broken.png").touch()
    report = command("data", "add", "@pets", root).stdout
    assert "20 training and 10 test images" in report and "Skipped train/猫/broken.png" in report
    assert "Took 'train' for training and 'test' for testing." in report
    assert "@pets" in command("data", "list").stdout
    shutil.rmtree(root)
    for name in ("=1+1", "猫"):
        compare(dataset="@pets", forget_class=name, order="random")
    command("export", "--output", tmp_path / "runs.csv")
    assert (tmp_path / "runs.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = pd.read_csv(tmp_path / "runs.csv")
    assert (set(rows.forget_class_name), set(rows.dataset)) == ({"'=1+1", "猫"}, {"'@pets"})


def test_shipped_runs_export_and_show_their_audit(tmp_path):
    command("export", "--cached", "--output", tmp_path / "cached.csv")
    command("export", "--output", tmp_path / "none.csv")
    cached, none = pd.read_csv(tmp_path / "cached.csv"), pd.read_csv(tmp_path / "none.csv")
    files = [pd.read_parquet(file, columns=["id", "final"]) for file in CACHE.glob("results/*/run.parquet")]
    ends = {run.id: (run.final or {}).get("retain_test_acc", np.nan) for run in pd.concat(files).itertuples()}
    assert len(cached) == len(ends)
    assert cached.set_index("id").retain_test_acc.to_dict() == pytest.approx(ends, nan_ok=True)
    assert none.empty and [name for name in cached if not name.endswith("_probability")] == list(none)
    audited, plain = (library.experiment_table(name).id.iloc[-1] for name in ("digits-defaults", "digits-shuffles"))
    assert json.loads(command("audit", audited, "--json").stdout)["retrained"]["forget_test_acc"] == 0
    assert re.search(r"carries no audit.*\nunlearning-explorer run --dataset digits", command("audit", plain).stderr)


def test_a_store_from_a_newer_version_is_left_alone(home):
    (run,) = compare(order="random")
    with sqlite3.connect(home / "store.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
        result = command("run")
        assert result.returncode == 2 and "newer version" in result.stderr
        db.execute(f"PRAGMA user_version = {database.FORMAT}")
    assert library.runs([run.id]) == [run]
