"""Keeping workers alive while there is work, and noticing when one has died. Anyone who looks at the queue does it."""

import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from explorer import machine
from explorer.jobs import locks
from explorer.paths import PACKAGE, home
from explorer.store import queue

ABANDONED_SECONDS = 60
SILENT_SECONDS = 5  # without a heartbeat, which a worker gives every second
WORKER_ENVIRONMENT = {
    # glibc hands big freed blocks back to the system, and faulting them in again costs a fifth of every pass.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # An OpenMP thread that waits spins 300,000 times before it sleeps. Beside a busy process, that takes the core
    # from the very thread that it waits for. Not spinning at all costs a tenth on an idle machine.
    "GOMP_SPINCOUNT": "3000",
}


def _source_stamps(folder: str) -> Iterator[tuple[str, int]]:
    """Yield each source file's name and time. Pages ask for them at every run, and pathlib takes five times as long."""
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.name, entry.stat().st_mtime_ns
        elif entry.is_dir() and entry.name not in ("__pycache__", "cache"):
            yield from _source_stamps(entry.path)


def pool_id() -> str:
    """Return the name of the workers that may take a job from this process: those of the same code, host and cards.

    It changes whenever a source file does, and is read afresh, since a new worker loads what is on disk now.
    """
    return f"{hashlib.sha256(repr(sorted(_source_stamps(str(PACKAGE)))).encode()).hexdigest()[:12]}-{machine.host_id()}"


def worker_name(code: str, slot: int) -> str:
    return f"worker-{code}-{slot}"


def heartbeat_path(worker: str) -> Path:
    """Return a file that holds a worker's process id, and that it touches for as long as it can run."""
    return home("locks") / f"{worker}.heartbeat"


def unresponsive_notice(jobs: Sequence[queue.Job]) -> str | None:
    """Return what to say if one of these jobs depends on a worker that is alive but does not run."""
    for worker in {job.worker or worker_name(job.code, 0) for job in jobs if job.active}:
        with suppress(FileNotFoundError):
            if time.time() - heartbeat_path(worker).stat().st_mtime < SILENT_SECONDS:
                continue
            if not locks.is_held(worker):
                continue
            process_id = heartbeat_path(worker).read_text("utf-8")
            return (
                f"The worker, process {process_id}, is not responding: it is stopped, or the "
                "machine is short of memory. Resume it (kill -CONT), or end it and launch again."
            )
    return None


def fail_orphans(worker: str) -> None:
    """Fail the jobs of a dead worker. The caller holds its lock."""
    for job in queue.running_on(worker):
        queue.end(
            job.id,
            "failed",
            f"The worker process was killed during the {job.phase or 'first'} phase: by someone, by a restart, or by "
            "the system for lack of memory or disk. Finished runs and fine-tuned epochs are kept; launch again to go "
            "on.",
        )


def _windows_flags() -> int:
    """Return the flags that detach a worker on Windows.

    Windows has no sessions. A detached process would do, but a venv's launcher then opens a console for Python.
    """
    return getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


def _spawn_worker(slot: int) -> None:
    with (home("logs") / f"worker-{slot}.log").open("ab") as log:
        subprocess.Popen(
            [sys.executable, "-m", "explorer.jobs.worker", str(slot)],
            cwd=PACKAGE.parent,
            env=WORKER_ENVIRONMENT
            | dict(os.environ)
            | {"EXPLORER_HOME": str(home()), machine.HOST_NAME: machine.host_name()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=_windows_flags(),
        )


def start_worker(slot: int = 0) -> None:
    """Start a worker unless it is alive or on its way."""
    name = worker_name(pool_id(), slot)
    if (free := locks.try_acquire([name])) is None:
        return
    with free:
        stamp = home("locks") / f"{name}.starting"
        if stamp.exists() and time.time() - stamp.stat().st_mtime < 10:
            return
        stamp.touch()
        heartbeat_path(name).unlink(missing_ok=True)
    _spawn_worker(slot)


def supervise() -> None:
    """Fail the jobs of dead workers, and start a worker if jobs are waiting for one."""
    for row in queue.overview():
        lock_name = row["worker"] if row["status"] == "running" else worker_name(row["code"], 0)
        if (free := locks.try_acquire([lock_name])) is None:
            continue
        with free:
            if row["status"] == "running":
                fail_orphans(row["worker"])
            elif row["code"] != pool_id() and time.time() - row["newest"] > ABANDONED_SECONDS:
                message = "Another version of the program, or another machine, queued this job. Launch it again."
                queue.fail_queued(row["code"], message)
        if row["status"] == "queued" and row["code"] == pool_id():
            start_worker()
