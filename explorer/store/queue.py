"""The queue of jobs. Identical requests share one job, which lives while anyone still wants it."""

import json
import sqlite3
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from pydantic import BaseModel, Json

from explorer.spec.request import Request
from explorer.steps import Stage
from explorer.store.database import connect, execute, query

JobStatus = Literal["queued", "running", "done", "cancelled", "failed"]
_ACTIVE = "status IN ('queued', 'running')"


class Job(BaseModel):
    id: str
    request: Json[Request]
    device: str
    slot: int | None  # the worker that must take it; None for any
    background: bool  # part of a sweep, so it gives way to single jobs
    spare_core: bool
    code: str  # the pool of workers that may run it: a version of the code, on one host and set of cards
    plan: Json[dict[str, float]]  # estimated seconds of each phase
    status: JobStatus
    created: float
    base: str | None = None  # the digest of its original weights, once that is known
    worker: str | None = None
    phase: Stage | None = None
    fraction: float | None = None
    seconds_left: float | None = None
    error: str | None = None

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


def add(jobs: Sequence[Job], asker: str) -> None:
    """Enter jobs, or join those that are already under way."""
    with connect(write=True) as db:
        for job in jobs:
            if db.execute(f"SELECT 1 FROM jobs WHERE id = ? AND {_ACTIVE}", [job.id]).fetchone():
                db.execute("UPDATE jobs SET code = ? WHERE id = ? AND status = 'queued'", [job.code, job.id])
            else:
                row = job.model_dump(round_trip=True)
                db.execute(f"REPLACE INTO jobs ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
                db.execute("DELETE FROM askers WHERE job = ?", [job.id])
            db.execute("REPLACE INTO askers VALUES (?, ?)", [job.id, asker])


def withdraw(ids: Sequence[str], asker: str | None) -> None:
    """Stop asking or, with no asker, cancel for all. A queued job ends here; a running one is ended by its worker."""
    with connect(write=True) as db:
        db.executemany("DELETE FROM askers WHERE job = ? AND asker = coalesce(?, asker)", [(job, asker) for job in ids])
        db.execute(
            "UPDATE jobs SET status = 'cancelled' WHERE status = 'queued' AND id NOT IN (SELECT job FROM askers)"
        )


def _select(where: str, *values: object) -> list[Job]:
    return [Job(**row) for row in query(f"SELECT * FROM jobs WHERE {where}", *values)]


def _ids(where: str, *values: object) -> list[str]:
    return [row["id"] for row in query(f"SELECT id FROM jobs WHERE {where}", *values)]


def get(job_id: str) -> Job | None:
    return next(iter(_select("id = ?", job_id)), None)


def several(ids: Sequence[str]) -> list[Job]:
    return _select("id IN (SELECT value FROM json_each(?)) ORDER BY created, rowid", json.dumps(ids))


def everything() -> list[Job]:
    return _select("1")


def not_done(ids: Sequence[str]) -> list[str]:
    return _ids("id IN (SELECT value FROM json_each(?)) AND status != 'done'", json.dumps(ids))


def recent_launches(most: int) -> list[list[Job]]:
    """Return the latest comparisons that were launched. Each has a job for each of its original models."""
    launched = "NOT background AND json_extract(request, '$.kind') = 'comparison'"
    times = f"SELECT DISTINCT created FROM jobs WHERE {launched} ORDER BY created DESC LIMIT ?"
    jobs = _select(f"{launched} AND created IN ({times}) ORDER BY created DESC, rowid", most)
    return [list(own) for _, own in groupby(jobs, lambda job: job.created)]


def active_batches() -> list[tuple[Job, list[str]]]:
    """Return what was asked for at once and is not finished, such as a sweep: its first job, and the ids of all."""
    rows = query(f"SELECT *, min(rowid), group_concat(id) AS ids FROM jobs WHERE {_ACTIVE} GROUP BY created")
    return [(Job(**row), row["ids"].split(",")) for row in rows]


def asked_by(asker: str) -> set[str]:
    """Return the unfinished jobs that someone wants."""
    return set(_ids(f"{_ACTIVE} AND id IN (SELECT job FROM askers WHERE asker = ?)", asker))


def queued() -> set[str]:
    return set(_ids("status = 'queued'"))


def is_wanted(job_id: str) -> bool:
    return bool(query("SELECT 1 FROM askers WHERE job = ?", job_id))


def cancelled_on(worker: str) -> set[str]:
    return set(_ids("status = 'running' AND worker = ? AND id NOT IN (SELECT job FROM askers)", worker))


def ahead_of(job: Job) -> int:
    return len(_ids("status = 'queued' AND background = ? AND created < ?", job.background, job.created))


def overview() -> list[sqlite3.Row]:
    """Return each worker that has running jobs, and each version of the code that has queued ones."""
    return query(f"SELECT status, worker, code, max(created) AS newest FROM jobs WHERE {_ACTIVE} GROUP BY 1, 2, 3")


class Waiting(NamedTuple):
    id: str
    background: bool
    created: float  # the jobs of one sweep share it
    seconds: float
    pinned: bool = False  # it names a device


def waiting(code: str, slot: int, slots: int) -> list[Waiting]:
    """Return what a worker could take, oldest first: every single job, and the next of each sweep.

    The first worker also gets those that name a GPU which has no worker, to fail them.
    """
    statement = """
        SELECT id, background, created, plan, slot IS NOT NULL AS pinned, min(rowid) AS place FROM jobs
        WHERE status = 'queued' AND code = ? AND (slot IS NULL OR slot = ? OR (? = 0 AND slot >= ?))
        GROUP BY created, CASE WHEN background THEN '' ELSE id END ORDER BY created, place"""
    return [
        Waiting(row["id"], row["background"], row["created"], sum(json.loads(row["plan"]).values()), row["pinned"])
        for row in query(statement, code, slot, slot, slots)
    ]


def pinned_to(code: str, slot: int) -> bool:
    """Return whether a job waits that only this worker can take."""
    return bool(_select("status = 'queued' AND code = ? AND slot = ? LIMIT 1", code, slot))


def claim(job_id: str, worker: str) -> Job | None:
    """Take a job, unless another worker has."""
    taken = execute("UPDATE jobs SET status = 'running', worker = ? WHERE id = ? AND status = 'queued'", worker, job_id)
    return get(job_id) if taken else None


def report(job_id: str, phase: Stage, fraction: float, seconds_left: float) -> None:
    statement = "UPDATE jobs SET phase = ?, fraction = ?, seconds_left = ? WHERE id = ?"
    execute(statement, phase, fraction, seconds_left, job_id)


def set_base(job_id: str, original_digest: str) -> None:
    execute("UPDATE jobs SET base = ? WHERE id = ?", original_digest, job_id)


def end(job_id: str, status: JobStatus, error: str | None = None) -> None:
    """End a job, and with it the runs that it leaves unfinished."""
    with connect(write=True) as db:
        of_its_runs = "UPDATE runs SET status = ?, updated = ? WHERE job = ? AND status = 'running'"
        db.execute(of_its_runs, [status, time.time(), job_id])
        if status == "cancelled" and db.execute("SELECT 1 FROM askers WHERE job = ?", [job_id]).fetchone():
            status = "queued"  # someone asked again while it was stopping
        db.execute("UPDATE jobs SET status = ?, error = ? WHERE id = ?", [status, error, job_id])


def delete(ids: Sequence[str]) -> None:
    with connect(write=True) as db:
        db.executemany("DELETE FROM jobs WHERE id = ?", [[job] for job in ids])
        db.executemany("DELETE FROM askers WHERE job = ?", [[job] for job in ids])


def hand_back(job_id: str, error: str | None) -> None:
    """Put a running job back in line, unless nobody wants it any more. `error` is what its attempt ended with."""
    end(job_id, "cancelled", error)


def running_on(worker: str) -> list[Job]:
    return _select("status = 'running' AND worker = ?", worker)


def fail_queued(code: str, error: str) -> None:
    execute("UPDATE jobs SET status = 'failed', error = ? WHERE status = 'queued' AND code = ?", error, code)
