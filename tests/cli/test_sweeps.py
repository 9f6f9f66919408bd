import json
import signal
import subprocess
import sys

import pytest
from support import COMMAND, command, command_in_a_process, json_lines, stop_workers, until

from explorer.errors import UserError
from explorer.jobs import locks, supervision
from explorer.parsing import sweepfile
from explorer.store import library, local, sweeps

SMALL = "batch_size = 16\nepochs = 1\neval_points = 2\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "sweep.toml").write_bytes(text.encode())
        return tmp_path / "sweep.toml"

    return write


def test_lists_are_axes_and_several_grids_let_the_rate_follow_the_batch(file):
    text = 'seeds = [0, 1]\nproxy = ["loss", "grad-norm"]\n'
    text += "[[grid]]\nbatch_size = 4\nlr = 1e-5\n[[grid]]\nbatch_size = 8\nlr = [2e-5, 0]"
    runs = sweepfile.read(file(text)).runs()
    assert len(runs) == 3 * 2 * 5  # the two proxies share their random run
    assert {(run.batch_size, run.lr) for run in runs} == {(4, 1e-5), (8, 2e-5), (8, 0)}
    assert sweepfile.read(file("\ufeff" + text.replace("\n", "\r\n"))).runs() == runs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batchsize = 4", "Unknown key 'batchsize'. Did you mean 'batch_size'"),
        ("seed = [1]", "Did you mean 'seeds'"),
        ('[[grid]]\noptimizer = ["adam", "sgd_momentum"]', "Did you mean 'sgd-momentum'"),
        ("lr = []", "empty"),
        ("# nothing", "sweep.toml is empty"),
        ("lr = true", "true or false"),
        ("lr = 0,1", "not TOML"),
        ("format = 2", "format 2"),
        (
            "".join(f"{key} = {list(range(1, 101))}\n" for key in ("lr", "epochs", "batch_size", "passes")),
            "300,000,000 runs",
        ),
    ],
)
def test_a_faulty_file_is_explained(file, text, message):
    with pytest.raises(UserError, match=message):
        sweepfile.read(file(text))


def test_a_dry_run_counts_and_starts_nothing(file):
    (plan,) = json_lines(command("sweep", file(SMALL + "lr = [0, 1e-4]"), "--dry-run", "--json"))
    assert (plan["runs"], plan["to_do"]) == (6, 6) and not local.runs()


def test_a_failed_or_diverged_run_does_not_stop_the_rest(file, worker):
    grids = '[[grid]]\nmodel = "timm:absent"\n[[grid]]\nlr = [1e20, 1e-4]'
    result = command_in_a_process("sweep", file(SMALL + 'order = "random"\n' + grids), "--json")
    assert [json.loads(line)["status"] for line in result.stdout.splitlines()] == ["failed", "diverged", "done"]
    assert result.returncode == 2 and "Unknown timm model" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_a_sweep_resumes_after_ctrl_c_and_a_kill_without_repeating_a_run(file, home):
    path, kept = file(SMALL + f"seeds = {list(range(12))}"), {}

    def finished():
        return {run.id: (run.final, run.seconds) for run in local.runs().values() if run.status == "done"}

    for stop in (signal.SIGINT, signal.SIGKILL):
        with subprocess.Popen([*COMMAND, "sweep", path]) as process:
            until(lambda kept=kept: len(finished()) > len(kept) + 3)
            process.send_signal(stop)
        if stop == signal.SIGKILL:
            stop_workers(home)
            # A killed process has no command line any more while it still holds its files.
            until(lambda: not locks.is_held(supervision.worker_name(supervision.pool_id(), 0)))
        assert kept.items() <= finished().items() and len(finished()) < 36
        kept = finished()
    assert [run["status"] for run in json_lines(command("sweep", path, "--json"))] == ["done"] * 36
    assert kept.items() <= finished().items()  # their durations included
    assert len(library.sweep_table(*sweeps.listed().values())) == 36
