"""The queue and its worker, as real processes."""

import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from support import command, compare, json_lines, request, stop_workers, until, workers

from explorer.errors import UserError
from explorer.jobs import classroom, client, fairness, supervision
from explorer.records.trajectories import Point, Step
from explorer.store import library, local, model_profiles, queue, weights

LONG = {"epochs": 200, "batch_size": 1, "lr": 0}


def submit(asker=client.OWNER, background=False, **given):
    return client.submit([request(**given)], asker, background=background)[0]


def state(job):
    return client.states([job])[0]


def ended(job):
    until(lambda: not state(job).active)
    return state(job)


def runs_of(job):
    return library.existing_runs([spec.id for spec in state(job).request.settings.runs()])


def ascending(job):
    until(lambda: any(run.steps > 3 and run.status == "running" for run in runs_of(job)))


@pytest.mark.parametrize(
    ("phase", "given"),
    [
        ("fine-tune", {"base_seed": 5}),
        ("score", {"passes": 1000, "model": "vit-micro", "proxy": "grad-norm"}),
        ("unlearn", {"epochs": 5}),
    ],
)
def test_a_killed_worker_fails_its_job_and_the_queue_goes_on(home, phase, given):
    finished = compare(seeds="9")
    job = submit(**given)
    checkpoint = weights.checkpoint_path(state(job).request.settings.original.id)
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


def test_a_short_job_ends_and_every_long_one_moves_whatever_else_runs():
    sweep = submit(background=True, **LONG)
    long = [submit(seeds=seed, **LONG) for seed in "23456"]
    for job in (sweep, *long[:3]):
        ascending(job)
    places = [client.summary([state(job)])[0] for job in long[3:]]
    assert places == ["Queued: next in line", "Queued: number 2 in line"]
    before = [runs_of(job)[0].steps for job in (sweep, *long[:3])]
    assert ended(submit(base_seed=7, order="random")).status == "done"  # though it had to train its base
    assert ended(submit(background=True, order="random")).status == "done"
    until(lambda: all(runs_of(job)[0].steps > steps for job, steps in zip((sweep, *long), before, strict=False)))

    client.cancel([sweep, *long], client.OWNER)
    assert [ended(job).status for job in (sweep, *long)] == ["cancelled"] * 6
    stopped = runs_of(long[0])
    assert {run.status for run in stopped} == {"cancelled"} and len(library.table(Point, [stopped[0].id])) > 0

    # Jobs that need the same run share it, and one that needs a late seed of a long job does not wait for it.
    many = submit(epochs=5, seeds="10-99")
    ascending(many)
    first, last = (submit(epochs=5, seeds=seed, proxy="loss") for seed in (10, 99))
    assert (ended(first).status, ended(last).status, state(many).status) == ("done", "done", "running")
    assert runs_of(first)[0] == runs_of(many)[0] and len(library.table(Step, [runs_of(first)[0].id])) == 45
    assert runs_of(long[0]) == stopped


def test_the_job_nearest_its_end_gets_four_fifths_of_the_time_and_the_rest_share_the_fifth():
    shares = [fairness.Share("single", 0, 300), fairness.Share("express", 1, 6), fairness.Share("sweep", 2, 1)]
    turns = Counter()
    for _ in range(1000):
        fairness.charge(due := min(shares, key=lambda share: share.clock), 0.2, shares)
        turns[due.lane] += 1
    assert turns == pytest.approx({"express": 800, "single": 100, "sweep": 100}, abs=2)


def test_short_jobs_jump_the_line_without_taking_a_long_ones_place():
    long, short = queue.Waiting("long", False, 1, 300), queue.Waiting("short", False, 2, 6)
    running, express = [fairness.Share("single", 0, 200)] * 3, [fairness.Share("express", 0, 20)] * 3
    assert fairness.admission([long], running) is None
    assert fairness.admission([long, short], running) == ("short", "express")
    assert fairness.admission([long, short], running[:2] + express) == ("long", "single")
    assert fairness.admission([long, short], running + express) is None


@pytest.fixture
def students(monkeypatch):
    monkeypatch.setenv(classroom.CODE, "ABCD2345")
    monkeypatch.setenv(classroom._TEACHERS_CODE, "WXYZ6789")
    monkeypatch.setattr(classroom, "_admitted", set())
    monkeypatch.setattr(classroom, "_teachers", set())
    for name in ("first", "second", "third"):
        classroom.admit(name, " abcd-2345 ")


def test_a_shared_run_stops_only_when_all_who_asked_have_cancelled(students):
    given = LONG | {"epochs": 100}
    job = submit("first", **given)
    assert submit("second", **given) == job and state(job).spare_core
    ascending(job)
    client.cancel([job], "third")
    client.cancel([job], "first")
    seen = runs_of(job)[0].steps
    until(lambda: runs_of(job)[0].steps > seen + 60)
    client.cancel([job], "second")
    assert ended(job).status == "cancelled"

    classroom.admit("teacher", "wxyz6789")
    for who in ("teacher", client.OWNER):
        client.cancel([submit("first", **given)], who)
        assert ended(job).status == "cancelled"


def test_the_classroom_rules(students, monkeypatch):
    monkeypatch.setattr(supervision, "start_worker", lambda: None)
    monkeypatch.setattr(model_profiles, "_timm_profile", lambda _: None)
    with pytest.raises(UserError, match="not the class code"):
        classroom.admit("stranger", "猫")
    refusals = [
        ("stranger", {}, "needs the class code"),
        ("first", {"weights": "abc123"}, "no weights be loaded"),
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
        older.setattr(supervision, "pool_id", lambda: "older")
        older.setattr(supervision, "start_worker", lambda: None)
        stale = submit(seeds="1")
    with monkeypatch.context() as patient:
        patient.setattr(supervision, "ABANDONED_SECONDS", 1e9)
        assert ended(submit(seeds="2")).status == "done" and state(stale).status == "queued"
    monkeypatch.setattr(supervision, "ABANDONED_SECONDS", 0)
    assert "Another version" in ended(stale).error


def test_each_gpu_has_its_own_jobs(monkeypatch):
    monkeypatch.setattr(supervision, "start_worker", lambda: None)
    anywhere, second, absent = (client.submit([request()], device=d)[0] for d in ("auto", "cuda:1", "cuda:7"))

    def taken_by(slot):
        due = fairness.admission(queue.waiting(supervision.pool_id(), slot, 2), [])
        return due and queue.claim(due[0], f"worker-{slot}").id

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


def test_a_full_disk_under_an_export_is_not_blamed_on_the_home(small_disk, home, monkeypatch):
    monkeypatch.setenv("EXPLORER_HOME", str(home))
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    result = command("export", "--sweep", "digits-tour", "--output", small_disk / "runs.csv")
    assert result.returncode == 2 and "runs.csv" in result.stderr and "EXPLORER_HOME" not in result.stderr
