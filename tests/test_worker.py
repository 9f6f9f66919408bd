"""The queue and its worker, as real processes."""

import os
import shutil
import subprocess
import sys

import pytest
from support import command, compare, json_lines, request, stop_workers, until, workers

from explorer.errors import UserError
from explorer.jobs import classroom, client, supervision
from explorer.store import library, local, queue, surveys, weights

LONG = {"epochs": 200, "batch_size": 1, "lr": 0}


def submit(asker=client.OWNER, background=False, **given):
    return client.submit([request(**given)], asker, background=background)[0]


def state(job):
    return client.states([job])[0]


def ended(job):
    until(lambda: not state(job).active)
    return state(job)


def runs_of(job):
    return library.found([spec.id for spec in state(job).request.settings.runs()])


def ascending(job):
    until(lambda: any(run.steps > 3 and run.status == "running" for run in runs_of(job)))


@pytest.mark.parametrize(
    ("phase", "given"),
    [
        ("fine-tune", {"model": "vit-micro", "base_seed": 5}),
        ("score", {"passes": 1000, "model": "vit-micro", "proxy": "grad-norm"}),
        ("ascend", {"epochs": 8}),
    ],
)
def test_a_killed_worker_fails_its_job_and_the_queue_goes_on(home, phase, given):
    finished = compare(seeds="9")
    job = submit(**given)
    checkpoint = weights.checkpoint_path(state(job).request.settings.base.id)
    until(lambda: queue.get(job).phase == phase and (phase != "fine-tune" or checkpoint.exists()))
    for worker in workers(home):
        worker.suspend()
    stop_workers(home)
    following = submit(order="random", seeds="7")
    assert ended(job).status == "failed" and f"killed during the {phase} phase" in state(job).error
    assert all(run.status == "failed" for run in runs_of(job))
    assert ended(following).status == "done"
    assert library.runs([run.id for run in finished]) == finished
    assert ended(submit(**given)).status == "done" and [run.status for run in runs_of(job)] == ["done"] * 3


def test_cancelling_priorities_and_the_place_in_the_queue():
    sweep = submit(background=True, **LONG)
    ascending(sweep)
    assert ended(submit(seeds="1")).status == "done" and state(sweep).status == "running"

    first, second, third = (submit(seeds=seed, **LONG) for seed in "234")
    ascending(first)
    assert [client.summary([state(job)])[0] for job in (second, third)] == [
        f"Queued: number {n} in line" for n in (2, 3)
    ]
    queue.withdraw([sweep, first, second, third], client.OWNER)
    assert [ended(job).status for job in (sweep, first, second, third)] == ["cancelled"] * 4
    stopped = runs_of(first)
    assert {run.status for run in stopped} == {"cancelled"} and len(library.points([stopped[0].id])) > 0
    assert ended(submit(seeds="5")).status == "done" and runs_of(first) == stopped


def test_a_live_run_goes_ahead_of_a_fine_tune_and_shares_runs_with_a_sweep():
    training = submit(model="vit-micro", base_seed=3)
    until(lambda: queue.get(training).phase == "fine-tune")
    ended(submit(order="random"))
    assert state(training).phase == "fine-tune"
    queue.withdraw([training], client.OWNER)

    sweep = submit(background=True, epochs=15)
    ascending(sweep)
    live = submit(epochs=15, proxy="loss")  # its random run is the sweep's
    assert (ended(live).status, ended(sweep).status) == ("done", "done")
    assert runs_of(live)[0] == runs_of(sweep)[0] and len(library.steps([runs_of(live)[0].id])) == 135


@pytest.fixture
def students(monkeypatch):
    monkeypatch.setenv(classroom.CODE, "ABCD2345")
    monkeypatch.setattr(classroom, "_admitted", set())
    for name in ("first", "second", "third"):
        classroom.admit(name, " abcd-2345 ")


def test_a_shared_run_stops_only_when_all_who_asked_have_cancelled(students):
    given = LONG | {"epochs": 100}
    job = submit("first", **given)
    assert submit("second", **given) == job and state(job).spare_core
    ascending(job)
    queue.withdraw([job], "third")
    queue.withdraw([job], "first")
    seen = runs_of(job)[0].steps
    until(lambda: runs_of(job)[0].steps > seen + 60)
    queue.withdraw([job], "second")
    assert ended(job).status == "cancelled"


def test_the_classroom_rules(students, monkeypatch):
    monkeypatch.setattr(supervision, "start", lambda: None)
    monkeypatch.setattr(surveys, "_survey", lambda _: "")
    with pytest.raises(UserError, match="not the class code"):
        classroom.admit("stranger", "猫")
    refusals = [
        ("stranger", {}, "needs the class code"),
        ("first", {"weights": "abc123"}, "weights cannot be loaded"),
        ("first", {"model": "timm:resnet50"}, "only the built-in models"),
        ("first", {"dataset": "cifar10", "model": "resnet18", "recipe": "standard"}, "limit is 5 min"),
    ]
    for asker, given, message in refusals:
        with pytest.raises(UserError, match=message):
            submit(asker, **given)
    assert not queue.queued()
    mine = [submit("first", seeds=seed) for seed in range(classroom.MAX_JOBS)]
    with pytest.raises(UserError, match="jobs at a time"):
        submit("first", seeds=99)
    submit("second", seeds=99)
    queue.withdraw(mine[:1], "first")
    assert submit("first", seeds=98) in queue.queued()


def test_a_worker_leaves_the_jobs_of_another_version_alone(monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(supervision, "crew", lambda: "older")
        older.setattr(supervision, "start", lambda: None)
        stale = submit(seeds="1")
    with monkeypatch.context() as patient:
        patient.setattr(supervision, "ABANDONED_SECONDS", 1e9)
        assert ended(submit(seeds="2")).status == "done" and state(stale).status == "queued"
    monkeypatch.setattr(supervision, "ABANDONED_SECONDS", 0)
    assert "Another version" in ended(stale).error


def test_each_gpu_has_its_own_jobs(monkeypatch):
    monkeypatch.setattr(supervision, "start", lambda: None)
    anywhere, second, absent = (client.submit([request()], device=d)[0] for d in ("auto", "cuda:1", "cuda:7"))

    def taken_by(slot):
        job = queue.claim(f"worker-{slot}", supervision.crew(), slot, 2, background_too=True)
        return job and job.id

    assert [taken_by(slot) for slot in (0, 0, 0, 1, 1)] == [anywhere, absent, None, second, None]


@pytest.fixture
def small_disk(home, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk]
    if sys.platform != "linux" or os.geteuid() or subprocess.run(mount).returncode:
        pytest.skip("a small disk cannot be mounted here")
    monkeypatch.setenv("EXPLORER_HOME", str(shutil.copytree(home, disk / "home")))
    yield disk
    stop_workers(disk / "home")
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("free", [0, 250_000])
def test_a_full_disk_gets_a_message_and_loses_no_finished_run(small_disk, free):
    short = ("--batch-size", 16, "--epochs", 1, "--json")
    before = json_lines(command("run", *short))
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - free))
    result = command("run", *short, "--seeds", "1,2,3")
    assert result.returncode == 2 and "disk" in result.stderr and "Traceback" not in result.stderr
    (small_disk / "filler").unlink()
    after = json_lines(command("run", *short, "--seeds", "0,1"))
    assert after[:3] == before and len(local.finished([run["id"] for run in after])) == 6
