"""What gets stored, and when. Every back end stores through here."""

import time
from contextlib import closing

from explorer.records.runs import Record, Run
from explorer.records.trajectories import Snapshot, SpareSnapshot, Streamed
from explorer.steps import Steps
from explorer.store import local

STREAM_SECONDS = 0.2


def storing(steps: Steps[object], job: str | None = None) -> Steps[None]:
    """Pass a job's events on, and store its records.

    Steps and points are written a few times a second, and when the job ends for any reason. Any other record is
    written, with all before it, before the job goes on, so that it can read it back.
    """
    pending: list[Record] = []
    spare: dict[str, Snapshot] = {}  # for each run, its latest snapshot if that is not among those to keep
    written = time.monotonic()
    try:
        with closing(steps):
            for event in steps:
                if isinstance(event, SpareSnapshot):
                    spare[event.snapshot.run] = event.snapshot
                elif isinstance(event, Snapshot):
                    spare.pop(event.run, None)
                elif isinstance(event, Run) and event.id in spare:  # it has diverged
                    pending.append(spare.pop(event.id))
                if isinstance(event, Record):
                    pending.append(event)
                if isinstance(event, Snapshot | SpareSnapshot):
                    continue  # its point follows, and no pause may part them
                urgent = isinstance(event, Record) and not isinstance(event, Streamed)
                if pending and (urgent or time.monotonic() - written > STREAM_SECONDS):
                    batch, pending = pending, []
                    local.write(batch, job)
                    written = time.monotonic()
                yield event
    finally:
        if pending or spare:
            local.write([*pending, *spare.values()], job)
