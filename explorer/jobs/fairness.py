"""Whose turn it is. The job nearest its end gets most of a worker's time, and every open job gets some."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from explorer.store.queue import Waiting

Lane = Literal["single", "express", "sweep"]
MAX_OPEN: dict[Lane, int] = {"single": 3, "express": 3, "sweep": 2}  # each open job holds models in memory
PRIORITY_WEIGHT = 4  # how many times as much time the favourite gets as all others together


@dataclass(eq=False)
class Share:
    """An open job's claim on the worker."""

    lane: Lane
    created: float
    left: float  # seconds of work
    blocked: bool = False  # it waits for what another job is making
    clock: float = 0  # the time that it has had, over its weight; the lowest goes next


def admission(waiting: Sequence[Waiting], shares: Sequence[Share]) -> tuple[str, Lane] | None:
    """Choose the next job to open, and its lane.

    Jobs open in the order asked, one of each sweep at a time. A much shorter one than any open jumps the line.
    """
    busy = [share for share in shares if not share.blocked]
    free = {lane for lane, most in MAX_OPEN.items() if sum(share.lane == lane for share in busy) < most}
    if len(shares) - len(busy) > sum(MAX_OPEN.values()):
        free &= {"express"}
    opened = {share.created for share in shares}
    offered = [job for job in waiting if not (job.background and job.created in opened)]
    for job in offered:
        if (lane := "sweep" if job.background else "single") in free:
            return job.id, lane
    soonest = min((share.left for share in busy if share.lane != "sweep"), default=float("inf"))
    shortest = min((job for job in offered if not job.background), key=lambda job: job.seconds, default=None)
    return (shortest.id, "express") if shortest and shortest.seconds < soonest / 2 and "express" in free else None


def weight(share: Share, shares: Sequence[Share]) -> float:
    busy = [other for other in shares if not other.blocked]
    nearest_its_end = min(busy, key=lambda other: (other.lane == "sweep", other.left), default=None)
    return PRIORITY_WEIGHT * max(1, len(busy) - 1) if share is nearest_its_end else 1


def charge(share: Share, seconds: float, shares: Sequence[Share]) -> None:
    """Count a turn. A blocked job saves up no time meanwhile."""
    for other in shares:
        other.clock = max(other.clock, share.clock) if other.blocked else other.clock
    share.clock += seconds / weight(share, shares)


def wait(share: Share, shares: Sequence[Share]) -> float:
    """Return seconds until a job ends, with what the others will take meanwhile."""
    others = [other for other in shares if other is not share and not other.blocked]
    if weight(share, shares) > 1:
        return share.left + min(share.left / PRIORITY_WEIGHT, sum(rival.left for rival in others))
    return share.left + sum(min(rival.left, share.left * weight(rival, shares)) for rival in others)
