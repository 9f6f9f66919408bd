"""Results made on this machine."""

import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from explorer.records.audits import Audit
from explorer.records.keyed import Keyed, KeyedRecord, audit_id
from explorer.records.runs import FINAL, Ablation, Record, Run
from explorer.records.trajectories import ByClass, Point, Snapshot, Step, TrackedSamples, Visit
from explorer.store.database import connect, execute, query

_AMONG = "IN (SELECT value FROM json_each(?))"
_TABLES: dict[type, str] = {Step: "steps", Point: "points", ByClass: "by_class", Visit: "visits", Snapshot: "frames"}
_TABLES |= {TrackedSamples: "casts", Ablation: "ablations"}
_DECODERS: dict[type, Callable[..., Any]] = {
    Point: lambda *row: Point._make([*row[:-1], np.frombuffer(row[-1], "<f4").tolist()]),
    Visit: lambda run, epoch, batches: Visit(run, epoch, json.loads(batches)),
    Snapshot: lambda run, step, body: Snapshot(run, step, *json.loads(zlib.decompress(body))),
    TrackedSamples: lambda _, body: TrackedSamples.model_validate_json(zlib.decompress(body)),
    Ablation: lambda _, body: Ablation.model_validate_json(body),
}
T = TypeVar("T")


def _packed(value: object) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode())


def _write_ablation(db: sqlite3.Connection, ablation: Ablation) -> None:
    """Store an ablation, unless its run has been deleted meanwhile."""
    db.execute("REPLACE INTO ablations SELECT id, ? FROM runs WHERE id = ?", [ablation.model_dump_json(), ablation.run])


def _write_run(db: sqlite3.Connection, run: Run, job: str | None, from_elsewhere: bool) -> None:
    if run.status == "running":
        for table in _TABLES.values():
            db.execute(f"DELETE FROM {table} WHERE run = ?", [run.id])
        db.execute("DELETE FROM reports WHERE id = ?", [audit_id(run.id)])
    stored_apart = {"weights_only", "statistics_only"} | (set() if from_elsewhere else {"match"})
    row = [run.id, job, run.status, run.model_dump_json(exclude=stored_apart), time.time()]
    db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", row)
    if run.weights_only or (run.final and from_elsewhere):
        _write_ablation(db, run.ablation)


def write(records: Iterable[Record], job: str | None = None, from_elsewhere: bool = False) -> None:
    """Store records in one transaction. A run that starts again drops its old trajectory.

    A run from elsewhere keeps its match, since its search stays there: trials on another original would mislead ours.
    """
    with connect(write=True) as db:
        for record in records:
            match record:
                case Step():
                    db.execute("REPLACE INTO steps VALUES (?, ?, ?, ?, ?)", record)
                case Point():
                    sketch = np.array(record.sketch, "<f4").tobytes()
                    db.execute("REPLACE INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [*record[:-1], sketch])
                case ByClass():
                    db.execute("REPLACE INTO by_class VALUES (?, ?, ?, ?)", record)
                case Visit():
                    db.execute("REPLACE INTO visits VALUES (?, ?, ?)", [*record[:-1], json.dumps(record.batches)])
                case Snapshot():
                    db.execute("REPLACE INTO frames VALUES (?, ?, ?)", [*record[:2], _packed(record[2:])])
                case TrackedSamples():
                    db.execute("REPLACE INTO casts VALUES (?, ?)", [record.run, _packed(record.model_dump())])
                case Run():
                    _write_run(db, record, job, from_elsewhere)
                case Ablation():
                    _write_ablation(db, record)
                case Keyed():
                    row = [record.id, record.model_dump_json(), type(record).__name__]
                    db.execute("REPLACE INTO reports VALUES (?, ?, ?)", row)


def delete(ids: Sequence[str]) -> None:
    with connect(write=True) as db:
        for table in _TABLES.values():
            db.execute(f"DELETE FROM {table} WHERE run {_AMONG}", [json.dumps(ids)])
        db.execute(f"DELETE FROM runs WHERE id {_AMONG}", [json.dumps(ids)])
        db.execute(f"DELETE FROM reports WHERE id {_AMONG}", [json.dumps(list(map(audit_id, ids)))])


def delete_keyed(patterns: Sequence[str]) -> None:
    """Delete the keyed records whose ids match any of some glob patterns."""
    with connect(write=True) as db:
        db.executemany("DELETE FROM reports WHERE id GLOB ?", [[pattern] for pattern in patterns])


def keep_only_scores(ids: Iterable[str]) -> None:
    execute(f"DELETE FROM reports WHERE kind = 'Scores' AND id NOT {_AMONG}", json.dumps(list(ids)))


def _run(row: sqlite3.Row) -> Run:
    run = Run.model_validate_json(row["body"])
    if row["ablation"]:
        run = run.with_ablation(Ablation.model_validate_json(row["ablation"]))
    return run if run.status in FINAL else run.model_copy(update={"status": row["status"], "steps": row["taken"]})


def runs(ids: Sequence[str] | None = None) -> dict[str, Run]:
    """Return the runs with these ids, or all of them, newest first."""
    selection = """
        SELECT *, (SELECT coalesce(max(step), 0) FROM steps WHERE run = id) AS taken,
            (SELECT body FROM ablations WHERE run = id) AS ablation
        FROM runs"""
    where, values = ("", []) if ids is None else (f"WHERE id {_AMONG}", [json.dumps(ids)])
    return {row["id"]: _run(row) for row in query(f"{selection} {where} ORDER BY updated DESC", *values)}


def _select_ids(ids: Sequence[str], condition: str) -> list[str]:
    return [row["id"] for row in query(f"SELECT id FROM runs WHERE id {_AMONG} AND {condition}", json.dumps(ids))]


def finished(ids: Sequence[str]) -> set[str]:
    """Return those of the runs that have ended for good."""
    return set(_select_ids(ids, f"status IN {FINAL}"))


def running(ids: Sequence[str]) -> list[str]:
    return _select_ids(ids, "status = 'running'")


def without_ablation(ids: Sequence[str]) -> list[str]:
    """Return those of the runs that are done, but whose BatchNorm ablation has not been measured."""
    return _select_ids(ids, "status = 'done' AND id NOT IN (SELECT run FROM ablations)")


def rows(kind: type[T], ids: Sequence[str]) -> list[T]:
    """Return one kind of the records that belong to runs, by run and step."""
    stored = query(f"SELECT * FROM {_TABLES[kind]} WHERE run {_AMONG} ORDER BY 1, 2", json.dumps(ids))
    return [_DECODERS.get(kind, kind)(*row) for row in stored]


def _keyed(kind: type[KeyedRecord], condition: str, *values: str) -> list[KeyedRecord]:
    stored = query(f"SELECT id, body FROM reports WHERE {condition} ORDER BY rowid", *values)
    return [kind.model_validate_json(body).model_copy(update={"id": record_id}) for record_id, body in stored]


def get(kind: type[KeyedRecord], record_id: str) -> KeyedRecord | None:
    return next(iter(_keyed(kind, "id = ?", record_id)), None)


def matching(kind: type[KeyedRecord], pattern: str = "*") -> list[KeyedRecord]:
    """Return the records of a kind whose ids match a glob pattern, the oldest first."""
    return _keyed(kind, "kind = ? AND id GLOB ?", kind.__name__, pattern)


def audit(run_id: str) -> Audit | None:
    """Return a run's audit. One that was measured on other weights, or whose run is gone, is not its own."""
    stored = get(Audit, audit_id(run_id))
    return stored if stored and original_of_runs([run_id]) == {run_id: stored.base} else None


def original_of_runs(ids: Sequence[str]) -> dict[str, str]:
    """Return the digest of the weights that each of these runs started from, if it is stored."""
    statement = f"SELECT id, json_extract(body, '$.provenance.base') FROM runs WHERE id {_AMONG}"
    return dict(map(tuple, query(statement, json.dumps(ids))))
