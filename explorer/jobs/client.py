"""Asking for work and following it, as pages and commands both do."""

import re
import time
from collections.abc import Iterator, Sequence

from explorer.errors import UserError
from explorer.identity import digest
from explorer.jobs import cards, classroom, estimate, supervision
from explorer.records.keyed import Notice, notice_id
from explorer.spec.request import Request
from explorer.steps import STAGE_LABELS
from explorer.store import local, original_digests, queue, weights

OWNER = "owner"  # who asks from the command line, and from the pages outside a classroom


def job_id(request: Request, device: str = "auto", background: bool = False) -> str:
    return digest(request.id, device, background)


def _slot(device: str) -> int | None:
    if not (named := re.fullmatch(r"auto|[a-z]{2,12}(?::(\d{1,3}))?", device)):
        raise UserError(f"'{device[:40]}' is not a device. Use auto, cpu, mps, cuda or cuda:N.")
    return None if device == "auto" else int(named[1] or 0)


def jobs_for(requests: Sequence[Request], device: str, background: bool) -> list[queue.Job]:
    """Return a job for each request: queued, or done if its results are there already."""
    code, slot, now = supervision.pool_id(), _slot(device), time.time()
    return [
        queue.Job.model_construct(
            id=job_id(request, device, background),
            request=request,
            device=device,
            slot=slot,
            background=background,
            spare_core=classroom.is_active(),
            code=code,
            plan=plan,
            base=original_digests.current(request.settings.original),
            status="queued" if plan else "done",
            created=now,
        )
        for request, plan in zip(requests, estimate.plans(requests), strict=True)
    ]


def submit(
    requests: Sequence[Request], asker: str = OWNER, device: str = "auto", background: bool = False
) -> list[str]:
    """Queue the requests and return their jobs' ids at once."""
    weights.cap_gb()  # a bad setting is reported now, not when the first run ends
    supervision.supervise()  # first, or a request would join the job of a dead worker and fail with it
    jobs = jobs_for(requests, device, background)
    if asker != OWNER:
        classroom.check(asker, jobs)
    queue.add(jobs, asker)
    supervision.supervise()
    return [job.id for job in jobs]


def may_cancel_anything(asker: str) -> bool:
    return asker == OWNER or classroom.is_teacher(asker)


def cancel(ids: Sequence[str], asker: str) -> None:
    """Cancel jobs: for everyone if the owner or the teacher asks. A student only stops asking."""
    queue.withdraw(ids, None if may_cancel_anything(asker) else asker)


def states(ids: Sequence[str]) -> list[queue.Job]:
    supervision.supervise()
    return queue.several(ids)


def follow(ids: Sequence[str]) -> Iterator[list[queue.Job]]:
    """Yield the jobs' states, several times a second, until all have ended."""
    jobs = {job.id: job for job in queue.several(ids)}
    while True:
        yield list(jobs.values())
        if not any(job.active for job in jobs.values()):
            return
        time.sleep(0.25)
        still_queued = queue.queued()
        active = (job for job in jobs.values() if job.active)
        moved = [job.id for job in active if not (job.status == "queued" and job.id in still_queued)]
        jobs |= {job.id: job for job in states(moved)}


def notices(jobs: Sequence[queue.Job]) -> list[str]:
    """Return what workers have found amiss with these jobs' original models, or with the graphics cards."""
    stored = (local.get(Notice, notice_id(base)) for base in {job.base for job in jobs} if base)
    return [notice.text for notice in stored if notice] + cards.notices()


def seconds_left(jobs: Sequence[queue.Job]) -> float:
    return sum(sum(job.plan.values()) if job.seconds_left is None else job.seconds_left for job in jobs if job.active)


def summary(jobs: Sequence[queue.Job]) -> tuple[str, float]:
    """Say what unfinished work is doing, in words, and how far it is."""
    if notice := supervision.unresponsive_notice(jobs):
        return notice, 0
    left = f"about {estimate.format_duration(seconds_left(jobs))} left"
    if len(jobs) > 1:
        ended = sum(not job.active for job in jobs)
        return f"{ended} of {len(jobs)} jobs · {left}", ended / len(jobs)
    if jobs[0].status == "queued":
        ahead = queue.ahead_of(jobs[0])
        return f"Queued: number {ahead + 1} in line" if ahead else "Queued: next in line", 0
    return f"{STAGE_LABELS.get(jobs[0].phase or '', 'Starting')} · {left}", jobs[0].fraction or 0
