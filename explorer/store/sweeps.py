"""Sweeps on this machine: a titled list of jobs or, for one that was imported or saved, of finished runs."""

import json
import time
from typing import NamedTuple

from pydantic import BaseModel, Json, TypeAdapter

from explorer.identity import digest
from explorer.records.runs import Match
from explorer.store.database import connect, execute, query


class Member(NamedTuple):
    run: str
    match: Match | None


class LocalSweep(BaseModel):
    id: str
    title: str
    jobs: Json[list[str]]
    members: Json[list[Member]]
    created: float


def _as_json(members: list[Member]) -> str:
    return TypeAdapter(list[Member]).dump_json(members).decode()


def add(title: str, jobs: list[str]) -> str:
    sweep_id = digest(title, jobs)
    execute("REPLACE INTO sweeps VALUES (?, ?, ?, ?)", sweep_id, title, json.dumps(jobs), time.time())
    return sweep_id


def add_finished(title: str, members: list[Member]) -> str:
    sweep_id, text = digest(title, sorted(run for run, _ in members)), _as_json(members)
    with connect(write=True) as db:
        db.execute("INSERT OR IGNORE INTO sweeps VALUES (?, ?, '[]', ?)", [sweep_id, title, time.time()])
        db.execute("INSERT OR IGNORE INTO members VALUES (?, ?)", [sweep_id, text])
    return sweep_id


def replace_jobs(sweep: LocalSweep, new: dict[str, str]) -> None:
    """Replace some of a sweep's jobs, since the same request is another job on another device."""
    update(sweep.id, [new.get(job, job) for job in sweep.jobs], sweep.members)


def update(sweep_id: str, jobs: list[str], members: list[Member]) -> None:
    with connect(write=True) as db:
        db.execute("UPDATE sweeps SET jobs = ? WHERE id = ?", [json.dumps(jobs), sweep_id])
        db.execute("UPDATE members SET runs = ? WHERE sweep = ?", [_as_json(members), sweep_id])


def remove(sweep_id: str) -> None:
    with connect(write=True) as db:
        db.execute("DELETE FROM sweeps WHERE id = ?", [sweep_id])
        db.execute("DELETE FROM members WHERE sweep = ?", [sweep_id])


def listed() -> dict[str, LocalSweep]:
    selection = "SELECT *, coalesce(runs, '[]') AS members FROM sweeps LEFT JOIN members ON sweep = id"
    return {row["id"]: LocalSweep(**row) for row in query(f"{selection} ORDER BY created DESC")}
