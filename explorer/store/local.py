"""Results made on this machine."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence

import numpy as np

from explorer.records import FINAL, Point, Record, Report, Run, Scores, Step, Visit, audit_id, scores_id
from explorer.spec import catalog
from explorer.spec.request import Request
from explorer.store.database import connect

_AMONG = "IN (SELECT value FROM json_each(?))"


def write(records: Iterable[Record], job: str | None = None) -> None:
    """Store records in one transaction. A run that starts again drops its old trajectory."""
    with connect(write=True) as db:
        for record in records:
            match record:
                case Step():
                    db.execute("REPLACE INTO steps VALUES (?, ?, ?, ?, ?)", record)
                case Point():
                    sketch = np.array(record.sketch, "<f4").tobytes()
                    db.execute("REPLACE INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [*record[:-1], sketch])
                case Visit():
                    db.execute("REPLACE INTO visits VALUES (?, ?, ?)", [*record[:-1], json.dumps(record.batches)])
                case Run():
                    if record.status == "running":
                        for table in ("steps", "points", "visits"):
                            db.execute(f"DELETE FROM {table} WHERE run = ?", [record.id])
                    row = [record.id, job, record.status, record.model_dump_json(), time.time()]
                    db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", row)
                case Scores():
                    db.execute("REPLACE INTO scores VALUES (?, ?)", [record.id, record.model_dump_json()])
                case Report():
                    db.execute("REPLACE INTO reports VALUES (?, ?)", [record.id, record.model_dump_json()])


def _run(row: sqlite3.Row) -> Run:
    run = Run.model_validate_json(row["body"])
    return run if run.status in FINAL else run.model_copy(update={"status": row["status"], "steps": row["taken"]})


def runs(ids: Sequence[str] | None = None) -> dict[str, Run]:
    """The runs with these ids, or all of them, newest first."""
    query = "SELECT *, (SELECT coalesce(max(step), 0) FROM steps WHERE run = id) AS taken FROM runs"
    where, values = ("", []) if ids is None else (f"WHERE id {_AMONG}", [json.dumps(ids)])
    with connect() as db:
        return {row["id"]: _run(row) for row in db.execute(f"{query} {where} ORDER BY updated DESC", values)}


def finished(ids: Sequence[str]) -> set[str]:
    with connect() as db:
        rows = db.execute(f"SELECT id FROM runs WHERE id {_AMONG} AND status IN (?, ?)", [json.dumps(ids), *FINAL])
        return {row["id"] for row in rows}


def _trajectory(table: str, ids: Sequence[str]) -> list[sqlite3.Row]:
    with connect() as db:
        return db.execute(f"SELECT * FROM {table} WHERE run {_AMONG} ORDER BY 1, 2", [json.dumps(ids)]).fetchall()


def steps(ids: Sequence[str]) -> list[Step]:
    return [Step(*row) for row in _trajectory("steps", ids)]


def points(ids: Sequence[str]) -> list[Point]:
    return [
        Point(*row)._replace(sketch=np.frombuffer(row["sketch"], "<f4").tolist()) for row in _trajectory("points", ids)
    ]


def visits(ids: Sequence[str]) -> list[Visit]:
    return [Visit(run, epoch, json.loads(batches)) for run, epoch, batches in _trajectory("visits", ids)]


def _body(table: str, wanted: str) -> str | None:
    with connect() as db:
        row = db.execute(f"SELECT body FROM {table} WHERE id = ?", [wanted]).fetchone()
    return row and row["body"]


def scores(scores_id: str) -> Scores | None:
    return Scores.model_validate_json(body) if (body := _body("scores", scores_id)) else None


def report(report_id: str) -> Report | None:
    return Report.model_validate_json(body) if (body := _body("reports", report_id)) else None


def everything(requests: Sequence[Request]) -> list[Record]:
    """All that is stored for some requests, as records that `write` takes."""
    kept = runs([spec.id for request in requests for spec in request.settings.runs()])
    ids = sorted(run.id for run in kept.values() if run.status in FINAL)
    scored = {
        scores_id(kept[run].spec.model_copy(update={"proxy": proxy}), kept[run].provenance.base)
        for run in ids
        for proxy in catalog.CHOICES["proxy"]
    }
    reports = dict.fromkeys([*map(audit_id, ids), *(request.id for request in requests)])
    extras = [*map(scores, sorted(scored)), *map(report, reports)]
    return [*steps(ids), *points(ids), *visits(ids), *filter(None, extras), *(kept[run] for run in ids)]
