"""What gets stored, and when. Every back end stores through here."""

import time
from contextlib import closing

from explorer.records import Record, Streamed
from explorer.store import local
from explorer.tasks import Task

STREAM_SECONDS = 0.2


def storing(task: Task[object], job: str | None = None) -> Task[None]:
    """Pass a task's events on, and store its records.

    Steps and points are written a few times a second, and when the task ends for any reason. Any other record is
    written, with all before it, before the task goes on, so the task can read it back.
    """
    pending: list[Record] = []
    written = time.monotonic()
    try:
        with closing(task):
            for event in task:
                if isinstance(event, Record):
                    pending.append(event)
                urgent = isinstance(event, Record) and not isinstance(event, Streamed)
                if pending and (urgent or time.monotonic() - written > STREAM_SECONDS):
                    batch, pending = pending, []
                    local.write(batch, job)
                    written = time.monotonic()
                yield event
    finally:
        if pending:
            local.write(pending, job)
