"""A worker's loop. Jobs are generators, so they can take turns between two steps."""

import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import torch

from explorer.engine import devices, precision, sidelines
from explorer.errors import UserError, explain
from explorer.jobs import estimate, fairness, speeds, supervision
from explorer.jobs.execute import execute
from explorer.jobs.setups import Setups
from explorer.spec import catalog, options
from explorer.spec.questions import EXAMPLE
from explorer.store import database, queue
from explorer.tasks import Progress, Task

SLICE_SECONDS = 0.2
IDLE_SECONDS = 180
CORES = torch.get_num_threads()


def threads(input_size: int, cores: int) -> int:
    """On 8×8 inputs a second thread gains nothing, and with one the results do not depend on the core count."""
    return 1 if input_size <= 8 else max(1, cores)


def failure(error: BaseException) -> str:
    traceback.print_exception(error)
    return explain(error) or f"Unexpected {type(error).__name__}: {str(error)[:300]} (details in EXPLORER_HOME/logs)"


class OpenJob:
    def __init__(self, job: queue.Job, setups: Setups, device: torch.device, share: fairness.Share) -> None:
        self.share = share
        self.job, self.device = job, device
        self.task = execute(job.request, setups, device, job.id, early=not job.background)
        self.progress: Progress | None = None
        self.spent: defaultdict[str, float] = defaultdict(float)
        self.ended = False

    def _slice(self, shares: list[fairness.Share]) -> bool:
        """Work for a moment. Returns whether there is more to do."""
        began, more = time.perf_counter(), False
        for event in self.task:
            moved_on = isinstance(event, Progress) and event.phase != (self.progress and self.progress.phase)
            if isinstance(event, Progress):
                self.progress, self.share.blocked = event, event.phase == "wait"
            if moved_on or self.share.blocked or time.perf_counter() - began > SLICE_SECONDS:
                more = True
                break
        if self.progress:
            self.spent[self.progress.phase] += time.perf_counter() - began
            self.share.left = estimate.seconds_left(self.job.plan, self.progress, self.spent[self.progress.phase])
            queue.report(self.job.id, self.progress.phase, self.progress.fraction, fairness.wait(self.share, shares))
        if not self.share.blocked:
            fairness.charge(self.share, time.perf_counter() - began, shares)
        return more

    def advance(self, shares: list[fairness.Share]) -> None:
        settings, cores = self.job.request.settings, CORES - self.job.spare_core
        torch.set_num_threads(used := threads(settings.training.size, cores))
        # Cores that a tiny model leaves idle take its live points. Only our own models are known to allow that.
        idle = self.device.type == "cpu" and used == 1 and settings.model in catalog.MODELS
        try:
            with sidelines.using(min(cores, 4) if idle else 1):
                more = self._slice(shares)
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
        # A worker that was started for a job has no visitor to get ready for.
        self.warming: Iterator[object] = self._warm_up() if slot == 0 and not queue.overview() else iter(())
        torch.optim.SGD([torch.zeros(1)]).step()  # the first step of any optimizer spends a second on imports

    def _warm_up(self) -> Task[None]:
        """Get ready for the Run page's example, whose base takes seconds to train. Any job goes first."""
        with suppress(UserError, OSError):  # the job that meets the same will report it
            problem = (yield from self.setups.get(options.resolve(EXAMPLE), self.devices[self.slot])).problem
            yield from problem.original()
            yield from problem.opening()

    def _idle(self) -> None:
        torch.set_num_threads(1)
        with precision.configured(self.devices[self.slot], "float32"):
            if next(self.warming, None) is None:
                time.sleep(0.05)

    def _shares(self) -> list[fairness.Share]:
        return [job.share for job in self.open]

    def _admit(self) -> None:
        due = fairness.admission(queue.waiting(self.code, self.slot, len(self.devices)), self._shares())
        if due is None or (job := queue.claim(due[0], self.name)) is None:
            return
        try:
            device = self.devices[self.slot] if job.device == "auto" else devices.resolve(job.device)
        except UserError as error:
            queue.end(job.id, "failed", str(error))
            return
        now = min((share.clock for share in self._shares()), default=0)
        share = fairness.Share(due[1], job.created, sum(job.plan.values()), clock=now)
        self.open.append(OpenJob(job, self.setups, device, share))

    def _another_is_idle(self) -> bool:
        """Whether the jobs in line are better left to another card, which would not have to share its time."""
        if len(self.devices) == 1 or queue.pinned_to(self.code, self.slot):
            return False
        working = {row["worker"] for row in queue.overview() if (row["status"], row["code"]) == ("running", self.code)}
        return len(working) < len(self.devices)

    def turn(self) -> bool:
        """Cancel what nobody wants, admit what is due, and advance the job whose turn it is."""
        unwanted = queue.unwanted(self.name)
        for job in self.open:
            if job.job.id in unwanted:
                job.end("cancelled")
        self.open = [job for job in self.open if not job.ended]
        if not (self.open and self._another_is_idle()):
            self._admit()
        for job in sorted(self.open, key=lambda job: job.share.clock):
            job.advance(self._shares())
            if job.ended or not job.share.blocked:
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
                    self._idle()
                if self.slot == 0 and len(self.devices) > 1 and time.monotonic() - last_check > 1:
                    last_check = time.monotonic()
                    self._start_others()

    def _start_others(self) -> None:
        if any(row["status"] == "queued" and row["code"] == self.code for row in queue.overview()):
            for slot in range(1, len(self.devices)):
                supervision.start(slot)
