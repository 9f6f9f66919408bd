"""A worker's loop. Jobs are generators, so an urgent one can go ahead of another between two steps."""

import time
import traceback
from collections import defaultdict

import torch

from explorer.engine import devices
from explorer.errors import explain
from explorer.jobs import estimate, supervision
from explorer.jobs.execute import execute
from explorer.jobs.workbench import Workbench
from explorer.records import Point, Record, Step
from explorer.store import database, local, queue
from explorer.tasks import Progress, Task

SLICE_SECONDS = 0.2
IDLE_SECONDS = 180
MAX_OPEN = 4  # jobs that hold a model in memory at once
URGENT, PREPARING, BACKGROUND = range(3)
CORES = torch.get_num_threads()


def threads(input_size: int, cores: int) -> int:
    """On 8×8 inputs a second thread gains nothing, and with one the results do not depend on the core count."""
    return 1 if input_size <= 8 else max(1, cores)


def failure(error: BaseException) -> str:
    traceback.print_exception(error)
    return explain(error) or f"Unexpected {type(error).__name__}: {str(error)[:300]} (details in EXPLORER_HOME/logs)"


class OpenJob:
    def __init__(self, job: queue.Job, bench: Workbench, default: torch.device) -> None:
        def work() -> Task[None]:
            yield from execute(job.request, bench, default if job.device == "auto" else devices.resolve(job.device))

        self.job, self.task = job, work()
        self.progress: Progress | None = None
        self.spent: defaultdict[str, float] = defaultdict(float)
        self.ended = False

    @property
    def waiting(self) -> bool:
        return self.progress is not None and self.progress.phase == "wait"

    @property
    def rank(self) -> int:
        if self.job.background:
            return BACKGROUND
        return PREPARING if self.progress and self.progress.phase in ("wait", "download", "fine-tune") else URGENT

    def _slice(self) -> bool:
        """Work for a moment and store what came of it. Returns whether there is more to do."""
        records: list[Record] = []
        began, more = time.perf_counter(), False
        try:
            for event in self.task:
                if isinstance(event, Progress):
                    self.progress = event
                elif isinstance(event, Record):
                    records.append(event)
                passing = isinstance(event, Progress | Step | Point) and not self.waiting
                if not passing or time.perf_counter() - began > SLICE_SECONDS:
                    more = True
                    break
        finally:
            if records:
                local.write(records, self.job.id)
        if self.progress:
            self.spent[self.progress.phase] += time.perf_counter() - began
            left = estimate.seconds_left(self.job.plan, self.progress, self.spent[self.progress.phase])
            queue.report(self.job.id, self.progress.phase, self.progress.fraction, left)
        return more

    def advance(self) -> None:
        torch.set_num_threads(threads(self.job.request.settings.training.size, CORES - self.job.spare_core))
        try:
            if not self._slice():
                estimate.learn(self.job, self.spent["ascend"])
                self.end("done")
        except Exception as error:
            self.end("failed", failure(error))

    def end(self, status: queue.JobStatus, error: str | None = None) -> None:
        self.ended = True
        queue.end(self.job.id, status, error)  # first, while the job still holds its runs' locks
        self.task.close()


class Scheduler:
    def __init__(self, name: str, code: str, slot: int) -> None:
        self.name, self.code, self.slot = name, code, slot
        self.devices = devices.available()
        self.bench = Workbench()
        self.open: list[OpenJob] = []
        if slot == 0:
            database.set_note(estimate.DEVICES, ", ".join(map(devices.describe, self.devices)))
        torch.optim.SGD([torch.zeros(1)]).step()  # the first step of any optimizer spends a second on imports

    def _admit(self) -> None:
        busy = [job for job in self.open if not job.waiting]
        if len(busy) >= MAX_OPEN or any(job.rank == URGENT for job in busy):
            return
        if job := queue.claim(self.name, self.code, self.slot, len(self.devices), background_too=not self.open):
            self.open.append(OpenJob(job, self.bench, self.devices[self.slot]))

    def turn(self) -> bool:
        """Cancel what nobody wants, admit what is due, and advance the most urgent job that can move."""
        unwanted = queue.unwanted(self.name)
        for job in self.open:
            if job.job.id in unwanted:
                job.end("cancelled")
        self.open = [job for job in self.open if not job.ended]
        self._admit()
        for job in sorted(self.open, key=lambda job: job.rank):
            job.advance()
            if job.ended or not job.waiting:
                return True
        return False

    def serve(self) -> None:
        last_busy = last_check = time.monotonic()
        with database.connect() as held:  # with no connection open, SQLite rebuilds its log at every write
            held.commit()
            while self.open or time.monotonic() - last_busy < IDLE_SECONDS:
                if self.turn():
                    last_busy = time.monotonic()
                else:
                    time.sleep(0.05)
                if self.slot == 0 and len(self.devices) > 1 and time.monotonic() - last_check > 1:
                    last_check = time.monotonic()
                    self._start_others()

    def _start_others(self) -> None:
        if any(row["status"] == "queued" and row["code"] == self.code for row in queue.overview()):
            for slot in range(1, len(self.devices)):
                supervision.start(slot)
