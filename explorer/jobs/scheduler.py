"""A worker's loop. Jobs are generators, so an urgent one can go ahead of another between two steps."""

import time
import traceback
from collections import defaultdict

import torch

from explorer.engine import devices
from explorer.errors import UserError, explain
from explorer.jobs import estimate, speeds, supervision
from explorer.jobs.execute import execute
from explorer.jobs.setups import Setups
from explorer.store import database, queue
from explorer.tasks import Progress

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
    def __init__(self, job: queue.Job, setups: Setups, device: torch.device) -> None:
        self.job, self.device, self.task = job, device, execute(job.request, setups, device, job.id)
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
        """Work for a moment. Returns whether there is more to do."""
        began, more = time.perf_counter(), False
        for event in self.task:
            moved_on = isinstance(event, Progress) and event.phase != (self.progress and self.progress.phase)
            if isinstance(event, Progress):
                self.progress = event
            if moved_on or self.waiting or time.perf_counter() - began > SLICE_SECONDS:
                more = True
                break
        if self.progress:
            self.spent[self.progress.phase] += time.perf_counter() - began
            left = estimate.seconds_left(self.job.plan, self.progress, self.spent[self.progress.phase])
            queue.report(self.job.id, self.progress.phase, self.progress.fraction, left)
        return more

    def advance(self) -> None:
        torch.set_num_threads(threads(self.job.request.settings.training.size, CORES - self.job.spare_core))
        try:
            with devices.exact(self.device):
                more = self._slice()
            if not more:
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
        if self.devices[slot].type == "cuda":
            torch.cuda.set_device(self.devices[slot])
        self.setups = Setups()
        self.open: list[OpenJob] = []
        if slot == 0:
            speeds.found_devices(", ".join(map(devices.describe, self.devices)))
        torch.optim.SGD([torch.zeros(1)]).step()  # the first step of any optimizer spends a second on imports

    def _admit(self) -> None:
        busy = [job for job in self.open if not job.waiting]
        if len(busy) >= MAX_OPEN or any(job.rank == URGENT for job in busy):
            return
        if job := queue.claim(self.name, self.code, self.slot, len(self.devices), background_too=not self.open):
            try:
                device = self.devices[self.slot] if job.device == "auto" else devices.resolve(job.device)
            except UserError as error:
                queue.end(job.id, "failed", str(error))
            else:
                self.open.append(OpenJob(job, self.setups, device))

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
