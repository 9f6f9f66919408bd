"""What users have stored or linked to must keep opening. Never regenerate format-1.sql; add a file for a new format."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from safetensors.torch import save_file
from support import compare

from explorer.data import datasets
from explorer.errors import UserError
from explorer.parsing import options
from explorer.records.trajectories import Point, Step
from explorer.spec.request import Request
from explorer.store import library, queue, tensors, weights
from explorer.wording import audit_table

STORED = {"batch_size": 64, "epochs": 1, "eval_points": 1, "lr": 0.001, "order": "high-low"}


def test_a_format_1_store_opens_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path))
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.executescript((Path(__file__).parents[1] / "released/format-1.sql").read_text("utf-8"))
    settings = options.resolve(STORED)
    (run,) = library.runs([spec.id for spec in settings.runs()])  # so the same settings still have the same id
    assert (run.status, run.steps, run.spec.lr) == ("done", 3, 0.001)
    assert library.table(Step, [run.id]).step.tolist() == [1, 2, 3]
    assert [len(sketch) for sketch in library.table(Point, [run.id]).sketch] == [64, 64]
    assert len(library.scores(run.spec, run.provenance.base).values) == 138
    assert len(audit_table.table({"run": library.audit(run.id)})) == 9
    assert [job.request for (job,) in queue.recent_launches(5)] == [Request(settings=settings)]


def test_links_to_shipped_runs_keep_working():
    (run,) = library.runs(["sb7df35f9e89b"])
    assert (run.spec.dataset, run.spec.order, run.spec.seed, run.spec.lr) == ("cifar10", "high-low", 0, 1e-5)


def test_data_and_weights_from_a_newer_version_are_refused_and_kept(home):
    (run,) = compare(order="random")
    save_file({}, path := weights.run_path(run.id), {"explorer_format": "2"})
    (info := next(home.glob("data/*/info.json"))).write_text(json.dumps({"format": 2}))
    for read in (lambda: tensors.load(path), lambda: datasets.describe("digits")):
        with pytest.raises(UserError, match="newer version"):
            read()
    assert path.exists() and info.exists()
