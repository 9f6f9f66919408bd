"""What was released at 070d564 stays. That version wrote `released/ids.csv`, `outputs-1.json` and `home-1.tar.xz`."""

import json
import sqlite3
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import create_model
from support import CPU, command, perform
from without_browser import opened

import explorer
from explorer.identity import digest
from explorer.jobs import client, supervision
from explorer.parsing import options
from explorer.parsing.command_line import command_line
from explorer.records.keyed import Scores, scores_id
from explorer.records.trajectories import Step, Visit
from explorer.spec.comparison import RunSpec
from explorer.spec.origin import OriginalSpec
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import database, library, local, queue, shipped, sweeps, weights

RELEASED = Path(__file__).parents[1] / "released"
OUTPUTS = json.loads((RELEASED / "outputs-1.json").read_text("utf-8"))


@pytest.fixture
def old_home(tmp_path, monkeypatch):
    with tarfile.open(RELEASED / "home-1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "old/home"))
    monkeypatch.setattr(supervision, "start_worker", lambda: None)
    return tmp_path / "old/home"


def at_least(new, old):
    return all(key in new and at_least(new[key], old[key]) for key in old) if isinstance(old, dict) else new == old


def test_every_shipped_run_keeps_its_ids():
    golden = pd.read_csv(RELEASED / "ids.csv", dtype=str)
    runs = shipped.runs(("s" + golden.run).tolist())
    for row in golden.itertuples(index=False):
        spec, base = runs["s" + row.run].spec, runs["s" + row.run].provenance.base
        job = client.job_id(Request(settings=spec.comparison()))
        assert (spec.id, spec.original.id, spec.retrained.id, scores_id(spec, base), job) == tuple(row)
    assert len(golden) > 2000


@pytest.mark.parametrize("link", OUTPUTS["links"])
def test_a_link_keeps_its_runs_and_jobs(link):
    settings = options.resolve(dict(parse_qsl(link)))
    settings = settings.replace(auto_lr=False)  # without a rate, it starts its search where that version ran
    kinds = [{}, {"kind": "audit"}, {"kind": "theory", "pair": (1, 2)}]
    jobs = [client.job_id(Request(settings=settings, **kind)) for kind in kinds]
    jobs.append(client.job_id(Request(settings=settings), "cuda:1", background=True))
    comparison, audit, _rate_search, *others = OUTPUTS["links"][link]["jobs"]  # that kind of job was never in a link
    assert jobs == [comparison, audit, *others]
    assert [run.id for run in settings.runs()] == OUTPUTS["links"][link]["runs"]


@pytest.mark.parametrize("kind", [RunSpec, OriginalSpec])
def test_a_new_field_moves_no_id_until_it_is_used(kind):
    run = options.resolve({}).runs()[0]
    old, grown = run if kind is RunSpec else run.original, create_model("Grown", __base__=kind, warmth=(float, 1.0))
    assert digest(grown(**old.model_dump())) == digest(old) != digest(grown(**old.model_dump(), warmth=2))


def test_the_apis_result_keeps_its_parts():
    data = torch.arange(24.0).view(8, 3), [0, 1] * 4
    result = explorer.compare(torch.nn.Linear(3, 2), data, data, forget_class=0, lr=0.01, batch_size=2)
    for part, names in OUTPUTS["api"].items():
        assert set(names) <= set(getattr(result, part)), part


def dump(home):
    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], set(db.iterdump())


def test_an_old_home_opens_whole_and_prints_what_it_printed(old_home, tmp_path):
    version, before = dump(old_home)
    link = dict(parse_qsl(OUTPUTS["link"]))
    stored = library.runs([run["id"] for run in OUTPUTS["runs"]])
    assert (version, dump(old_home)[0]) == (1, database.FORMAT)
    rewritten = tuple(f'INSERT INTO "{table}"' for table in ("runs", "jobs", "askers", "reports", "scores"))
    rewritten += ("CREATE TABLE jobs", "CREATE TABLE reports", "CREATE TABLE scores")  # the last moves into reports
    assert len(local.matching(Scores)) == sum(line.startswith('INSERT INTO "scores"') for line in before) > 0
    assert all(line.startswith(rewritten) for line in before - dump(old_home)[1])
    assert all(at_least(run.summary(), old) for run, old in zip(stored, OUTPUTS["runs"], strict=True))

    again = command_line(queue.get(link["job"]).request.settings, "2").split()[1:]
    assert [json.loads(line) for line in command(*again, "--json").stdout.splitlines()] == [
        run.summary() | {"metric": [], "metrics": {}} for run in stored[:3]
    ]
    assert at_least(json.loads(command("audit", OUTPUTS["audit"]["id"], "--json").stdout), OUTPUTS["audit"])
    command("export", "--output", tmp_path / "runs.csv")
    rows = pd.read_csv(tmp_path / "runs.csv")
    assert [name for name in rows if name in OUTPUTS["csv"]] == OUTPUTS["csv"] and "cancelled" in set(rows.status)
    command("export", OUTPUTS["audit"]["id"], "--output", tmp_path / "final.safetensors")
    assert weights.is_intact(tmp_path / "final.safetensors")

    page = opened("run", open="find-rate", **link)
    assert any("Forgetting '2'" in each.value.replace("\\", "") for each in page.caption)
    assert any("An earlier search" in each.value for each in page.caption)
    ((name, _),) = [(name, each) for name, each in sweeps.listed().items() if each.title == "Two rates"]
    assert any("Accuracy in percent" in each.value for each in opened("sweeps", experiment=name).caption)


def test_old_runs_come_out_the_same_from_their_old_files(old_home, workspaces):
    """With the stored base, data, own weights and own scores; and an old checkpoint resumes."""
    old = [run for run in local.runs().values() if run.final]
    drifts = {run.id: [step.drift for step in local.rows(Step, [run.id])] for run in old}
    with database.connect(write=True) as db:
        db.execute("DELETE FROM runs")
    for run in old:
        (new,) = perform(Request(settings=run.spec.comparison()), workspaces)
        assert (new.id, new.provenance.base, new.final.as_dict()) == (run.id, run.provenance.base, run.final.as_dict())
        np.testing.assert_allclose([step.drift for step in local.rows(Step, [run.id])], drifts[run.id], rtol=1e-4)
    assert any(run.spec.weights for run in old) and any(run.spec.scores for run in old)

    interrupted = old[0].spec.replace(base_seed=1, weights=None)
    assert weights.checkpoint_path(interrupted.original.id).exists()
    seen = []
    finish(workspaces.get(interrupted, CPU), seen.append)
    assert (
        min(filter(None, (progress.fraction for progress in seen))) == pytest.approx(1 / 3)
        and weights.original_path(interrupted.original.id).exists()
    )


MIGRATE = """
import os, sqlite3, sys
from explorer.store import database
connect = sqlite3.connect
def watched(*arguments, **more):
    db = connect(*arguments, **more)
    db.set_trace_callback(lambda sql: "user_version =" in sql and (print(flush=True), input()))
    return db
sqlite3.connect = watched
database.note("")
"""


@pytest.mark.parametrize("killed", [True, False])
def test_a_migration_is_all_or_nothing_and_a_second_process_waits_for_it(old_home, killed):
    before, pipes = dump(old_home), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", MIGRATE], **pipes) as first, ThreadPoolExecutor() as pool:
        first.stdout.readline()  # its new table is made, and its version not yet set
        assert dump(old_home) == before
        if killed:
            first.kill()
            first.wait()
            assert dump(old_home) == before
        second = pool.submit(local.rows, Visit, [])
        assert killed or not wait([second], 0.5).done
        first.communicate(None if killed else b"\n")
        assert second.result() == [] and dump(old_home)[0] == database.FORMAT
