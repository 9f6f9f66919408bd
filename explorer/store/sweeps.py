"""Sweeps that were started on this machine. A sweep is a titled list of jobs."""

import json
import time

from pydantic import BaseModel, Json

from explorer.spec.identity import digest
from explorer.store.database import connect


class LocalSweep(BaseModel):
    id: str
    title: str
    jobs: Json[list[str]]


def add(title: str, jobs: list[str]) -> str:
    sweep_id = digest(title, jobs)
    with connect(write=True) as db:
        db.execute("REPLACE INTO sweeps VALUES (?, ?, ?, ?)", [sweep_id, title, json.dumps(jobs), time.time()])
    return sweep_id


def listed() -> dict[str, LocalSweep]:
    with connect() as db:
        return {row["id"]: LocalSweep(**row) for row in db.execute("SELECT * FROM sweeps ORDER BY created DESC")}
