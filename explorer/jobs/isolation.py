"""Jobs with a user's code run in a child process of the worker. If that code hangs or exits, only its job is lost."""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from contextlib import closing
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

import torch

from explorer.engine.runtime import devices
from explorer.errors import NotEnoughMemory, UserError, explain, is_out_of_memory
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.steps import Progress, Steps
from explorer.store import queue
from explorer.user_files import user_code

GRACE_SECONDS = 2  # for a cancelled job to store what it has measured, before its process is killed
REPORT_SECONDS = 0.1
CANCEL, DONE, DEVICE_TAKEN = "cancel", "done", "device taken"
ELSEWHERE = object()  # the event of a job that is being worked on in another process


class Assignment(NamedTuple):
    job: queue.Job
    device: torch.device
    threads: int


class Failure(NamedTuple):
    message: str
    out_of_memory: bool


def _code_name(job: queue.Job) -> str:
    return " and ".join(user_code.without_digest(name) for _, name in job.request.settings.user_code)


def _carry_out(assignment: Assignment, workspaces: Workspaces, worker: Connection) -> str | Failure:
    job, device, threads = assignment
    if devices.find_fault(device):
        return DEVICE_TAKEN
    torch.set_num_threads(threads)
    reported_at, phase = 0.0, None
    try:
        with closing(execute(job.request, workspaces, device, job.id)) as events:
            for event in events:
                if worker.poll():
                    return CANCEL
                if not isinstance(event, Progress):
                    continue
                if event.phase != phase or time.monotonic() - reported_at > REPORT_SECONDS:
                    worker.send(event)
                    reported_at, phase = time.monotonic(), event.phase
                if event.phase == "wait":
                    time.sleep(REPORT_SECONDS)
    except (Exception, SystemExit) as error:
        traceback.print_exception(error)
        unexpected = f"The job with {_code_name(job)} failed. {type(error).__name__}: {str(error)[:300]}"
        return Failure(explain(error) or f"{unexpected} (details in EXPLORER_HOME/logs)", is_out_of_memory(error))
    return DONE


def _exit_with_the_worker() -> None:
    worker = multiprocessing.parent_process()
    assert worker
    wait([worker.sentinel])
    os._exit(1)


def _serve(worker: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_the_worker, daemon=True).start()
    # A user's DataLoader may start workers, as it would in their own script.
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)
    workspaces = Workspaces()
    while isinstance(assignment := worker.recv(), Assignment):
        worker.send(_carry_out(assignment, workspaces, worker))


def _spawn_child(pipe: Connection) -> BaseProcess:
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=[pipe], daemon=True)
    process.start()
    return process


class _Child:
    def __init__(self) -> None:
        self.pipe, its_end = multiprocessing.Pipe()
        self.process = _spawn_child(its_end)
        its_end.close()

    def stop(self) -> None:
        try:
            self.pipe.send(CANCEL)
            self.process.join(GRACE_SECONDS)
        except OSError:  # it has ended already
            pass
        self.process.kill()
        self.process.join()


class Isolation:
    """Runs jobs in child processes. One whose job went well is kept, with its models, for the next."""

    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        self._idle: _Child | None = None

    def release(self) -> None:
        if self._idle:
            self._idle.stop()
        self._idle = None

    def _follow(self, child: _Child, job: queue.Job) -> Steps[object]:
        """Pass a child's progress on. While it has none, pause at once, so that other jobs get the worker's time."""
        try:
            while True:
                if not child.pipe.poll():
                    yield ELSEWHERE
                elif isinstance(message := child.pipe.recv(), Progress):
                    yield message
                else:
                    return message
        except (EOFError, OSError):
            child.process.join(GRACE_SECONDS)
            raise UserError(
                f"The process that ran {_code_name(job)} ended with status {child.process.exitcode}. Its code may have "
                "called exit or crashed, or the system may have killed it for lack of memory."
            ) from None

    def execute(self, assignment: Assignment) -> Steps[None]:
        child, self._idle = self._idle if self._idle and self._idle.process.is_alive() else _Child(), None
        outcome = None
        try:
            child.pipe.send(assignment)
            outcome = yield from self._follow(child, assignment.job)
        finally:
            if outcome == DONE and self._idle is None:
                self._idle = child
            else:
                child.stop()
        if isinstance(outcome, Failure):
            raise (NotEnoughMemory if outcome.out_of_memory else UserError)(outcome.message)
        if outcome == DEVICE_TAKEN:  # a card in exclusive mode admits only the worker itself
            yield from execute(assignment.job.request, self._workspaces, assignment.device, assignment.job.id)
