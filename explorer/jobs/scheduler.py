"""A worker's loop. Jobs are generators, so they can take turns between two steps."""

import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

import torch

from explorer.engine.runtime import background, devices, precision
from explorer.errors import UserError, explain, is_out_of_memory
from explorer.jobs import cards, estimate, fairness, isolation, speeds, supervision
from explorer.jobs.execute import execute
from explorer.jobs.health import DeviceHealth
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.parsing.examples import EXAMPLE
from explorer.spec import catalog
from explorer.spec.origin import Origin
from explorer.steps import Progress, Steps, inside
from explorer.store import database, queue

SLICE_SECONDS = 0.2
IDLE_SECONDS = 180
CORES = torch.get_num_threads()


def threads(origin: Origin, cores: int) -> int:
    """Return how many threads a job gets. With one, a tiny model's results do not depend on the core count."""
    return 1 if origin.is_tiny else max(1, cores)


def failure(error: BaseException) -> str:
    traceback.print_exception(error)
    return explain(error) or f"Unexpected {type(error).__name__}: {str(error)[:300]} (details in EXPLORER_HOME/logs)"


class OpenJob:
    def __init__(self, job: queue.Job, steps: Steps[None], device: torch.device, share: fairness.Share) -> None:
        self.job, self.steps, self.device, self.share = job, steps, device, share
        self.elsewhere_since: float | None = None  # when it last said that a child process is at work on it
        self.progress: Progress | None = None
        self.spent: defaultdict[str, float] = defaultdict(float)
        self.ended = False

    def _slice(self, shares: list[fairness.Share]) -> bool:
        """Work for a moment. Returns whether there is more to do."""
        began, more, reported = time.perf_counter(), False, self.progress
        for event in self.steps:
            if event is isolation.ELSEWHERE:
                more = True
                break
            moved_on = isinstance(event, Progress) and event.phase != (self.progress and self.progress.phase)
            if isinstance(event, Progress):
                self.progress, self.share.blocked = event, event.phase == "wait"
            if moved_on or self.share.blocked or time.perf_counter() - began > SLICE_SECONDS:
                more = True
                break
        if self.progress:
            self.spent[self.progress.phase] += time.perf_counter() - (self.elsewhere_since or began)
        self.elsewhere_since = time.perf_counter() if more and event is isolation.ELSEWHERE else None
        if self.progress and self.progress is not reported:
            self.share.left = estimate.seconds_left(self.job.plan, self.progress, self.spent[self.progress.phase])
            queue.report(self.job.id, self.progress.phase, self.progress.fraction, fairness.wait(self.share, shares))
        if not self.share.blocked:
            fairness.charge(self.share, time.perf_counter() - began, shares)
        return more

    def advance(self, shares: list[fairness.Share]) -> None:
        settings, cores = self.job.request.settings, CORES - self.job.spare_core
        torch.set_num_threads(used := threads(settings, cores))
        # Cores that a tiny model leaves idle take its evaluations. Only our own models are known to allow that.
        idle = self.device.type == "cpu" and used == 1 and settings.model in catalog.MODELS
        with background.using_cores(min(cores, 4) if idle else 1):
            more = self._slice(shares)
        if not more:
            estimate.calibrate(self.job, self.spent["unlearn"])
            self.end("done")

    def hand_back(self, error: str | None = None) -> None:
        self.ended = True
        self._close(lambda: queue.hand_back(self.job.id, error or self.job.error))

    def end(self, status: queue.JobStatus, error: str | None = None) -> None:
        self.ended = True
        self._close(lambda: queue.end(self.job.id, status, error))

    def _close(self, record_the_end: Callable[[], None]) -> None:
        if self.elsewhere_since:  # or the child could start another run meanwhile
            self.steps.close()
        record_the_end()  # while a job in this process still holds its runs' locks
        self.steps.close()


class Scheduler:
    def __init__(self, name: str, code: str, slot: int) -> None:
        self.name, self.code, self.slot = name, code, slot
        self.devices = devices.available()
        self.health = DeviceHealth(self.devices[slot], code, slot, len(self.devices))
        self.health.check()
        self.short_of_memory = False  # then no job is opened until the open ones have ended
        self.must_restart = False  # after some CUDA errors, a process can never use the card again
        self.workspaces = Workspaces()
        self.isolation = isolation.Isolation(self.workspaces)
        self.open: list[OpenJob] = []
        self.last_removal = database.note(database.DATA_REMOVED)
        if slot == 0:
            speeds.record_devices(", ".join(map(devices.describe, self.devices)))
        # A worker that was started for a job has no visitor to get ready for.
        self.warming: Iterator[object] = (
            self._warm_up() if slot == 0 and not (queue.overview() or self.health.fault) else iter(())
        )
        torch.optim.SGD([torch.zeros(1)]).step()  # the first step of any optimizer spends a second on imports

    def _warm_up(self) -> Steps[None]:
        """Get ready for the Run page's example, whose base takes seconds to train. Any job goes first."""
        settings, device = options.resolve(EXAMPLE), self.devices[self.slot]

        def prepare() -> Steps[None]:
            original = (yield from self.workspaces.get(settings, device)).setup.original
            yield from original.evaluate()
            yield from original.live_predictions()

        with suppress(UserError, OSError, RuntimeError):  # the job that meets the same will report it
            yield from inside(lambda: precision.configured(device, settings.precision), prepare())

    def _idle(self) -> None:
        torch.set_num_threads(1)
        if next(self.warming, None) is None:
            time.sleep(0.05)

    def _shares(self) -> list[fairness.Share]:
        return [job.share for job in self.open]

    def _device_for(self, job: queue.Job) -> torch.device:
        device = self.health.device if job.device == "auto" else devices.resolve(job.device)
        if self.health.fault and device == self.health.device:
            faults = cards.faults(self.code).values() if job.device == "auto" else [self.health.fault]
            raise UserError(f"{' '.join(faults)} Launch again when that has changed, or use another --device.")
        return device

    def _admit(self) -> None:
        waiting = queue.waiting(self.code, self.slot, len(self.devices))
        if not self.open and (waiting or self.health.fault):
            self.health.check()
        if self.health.fault and self.health.usable_others():
            waiting = [job for job in waiting if job.pinned]
        due = fairness.admission(waiting, self._shares())
        if due is None or (job := queue.claim(due[0], self.name)) is None:
            return
        try:
            device = self._device_for(job)
        except UserError as error:
            queue.end(job.id, "failed", str(error))
            return
        now = min((share.clock for share in self._shares()), default=0)
        share = fairness.Share(due[1], job.created, sum(job.plan.values()), clock=now)
        settings = job.request.settings
        if settings.user_code:
            cores = threads(settings, CORES - job.spare_core)
            steps = self.isolation.execute(isolation.Assignment(job, device, cores))
        else:
            steps = execute(job.request, self.workspaces, device, job.id)
        self.open.append(OpenJob(job, steps, device, share))

    def _another_is_idle(self) -> bool:
        """Return whether the jobs in line are better left to another card, which would not have to share its time."""
        if len(self.devices) == 1 or queue.pinned_to(self.code, self.slot):
            return False
        working = {row["worker"] for row in queue.overview() if (row["status"], row["code"]) == ("running", self.code)}
        return len(working - {self.name}) < self.health.usable_others()

    def _let_go(self) -> None:
        """Drop the data and the models that are kept warm."""
        self.warming = iter(())
        self.workspaces.clear()
        self.isolation.release()
        devices.release_memory()

    def _recover(self, job: OpenJob, message: str, out_of_memory: bool) -> None:
        """Deal with a job's error. If the device may be the cause, the job gets one more attempt, here or elsewhere."""
        others = [other for other in self.open if other is not job and not other.ended]
        if out_of_memory:
            self._let_go()
        elif devices.find_fault(job.device):
            self.must_restart = True
            for other in others:
                other.hand_back()
        if out_of_memory and others:
            self.short_of_memory = True
            job.hand_back()
        elif (out_of_memory or self.must_restart) and job.job.error is None:
            self.health.ran_out_of_memory = out_of_memory
            job.hand_back(message)
        else:
            job.end("failed", message)

    def _advance(self, job: OpenJob) -> None:
        try:
            job.advance(self._shares())
            return
        except Exception as error:
            message, out_of_memory = failure(error), is_out_of_memory(error)
        self._recover(job, message, out_of_memory)  # only now has the traceback let go of the job's tensors

    def turn(self) -> bool:
        """Cancel what nobody wants, admit what is due, and advance the job whose turn it is."""
        if (removal := database.note(database.DATA_REMOVED)) != self.last_removal:
            self.last_removal = removal
            self._let_go()
        unwanted = queue.cancelled_on(self.name)
        for job in self.open:
            if job.job.id in unwanted:
                job.end("cancelled")
        self.open = [job for job in self.open if not job.ended]
        self.short_of_memory &= bool(self.open)
        if not (self.open and (self.short_of_memory or self._another_is_idle())):
            self._admit()
        for job in sorted(self.open, key=lambda job: job.share.clock):
            self._advance(job)
            if job.ended or not (job.share.blocked or job.elsewhere_since):
                return True
        return False

    def serve(self) -> None:
        last_busy = last_check = time.monotonic()
        with database.connect() as held:  # with no connection open, SQLite rebuilds its log at every write
            held.commit()
            while not self.must_restart and (self.open or time.monotonic() - last_busy < IDLE_SECONDS):
                if not (worked := self.turn()):
                    self._idle()
                if worked or self.open:
                    last_busy = time.monotonic()
                if self.slot == 0 and len(self.devices) > 1 and time.monotonic() - last_check > 1:
                    last_check = time.monotonic()
                    self._start_others()

    def _start_others(self) -> None:
        if any(row["status"] == "queued" and row["code"] == self.code for row in queue.overview()):
            for slot in range(1, len(self.devices)):
                supervision.start_worker(slot)
