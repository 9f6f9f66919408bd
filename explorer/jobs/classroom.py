"""The rules for visitors of a server on the network. They are applied where jobs are submitted, not on a page."""

import os
import secrets
from collections.abc import Sequence

from explorer.errors import UserError
from explorer.jobs import estimate
from explorer.spec import catalog
from explorer.store import queue

CODE = "EXPLORER_CLASS_CODE"  # the environment variable that holds it
_TEACHERS_CODE = "EXPLORER_TEACHERS_CODE"
FEED_SECONDS = 0.5  # between two requests of a viewer's browser
MAX_JOBS = 6
MAX_SECONDS = 300
_admitted: set[str] = set()
_teachers: set[str] = set()


def is_active() -> bool:
    return CODE in os.environ


def _new_code() -> str:
    return "".join(secrets.choice("ABCDEFGHJKMNPQRSTUVWXYZ23456789") for _ in range(8))


def has_started() -> bool:
    return _TEACHERS_CODE in os.environ


def start() -> str:
    """Make this process a classroom's server. Returns what to tell whoever started it."""
    os.environ.setdefault(CODE, _new_code())
    os.environ[_TEACHERS_CODE] = _new_code()
    return (
        f"Class code: {os.environ[CODE]}\nTeacher's code, which can also cancel any job: {os.environ[_TEACHERS_CODE]}"
    )


def admit(visitor: str, typed: str) -> None:
    cleaned = "".join(filter(str.isalnum, typed)).upper().encode()
    if has_started() and secrets.compare_digest(cleaned, os.environ[_TEACHERS_CODE].encode()):
        _teachers.add(visitor)
    elif not secrets.compare_digest(cleaned, os.environ[CODE].encode()):
        raise UserError("That is not the class code. Ask your teacher for it.")
    _admitted.add(visitor)


def is_teacher(visitor: str) -> bool:
    return visitor in _teachers


def is_admitted(visitor: str) -> bool:
    return visitor in _admitted


def check(visitor: str, jobs: Sequence[queue.Job]) -> None:
    if not is_admitted(visitor):
        raise UserError("Starting work needs the class code. Enter it at the top of the page.")
    for job in jobs:
        settings = job.request.settings
        is_built_in = settings.model in catalog.MODELS and not settings.user_code
        if settings.weights or job.request.kind == "weights" or not is_built_in:
            raise UserError("In a classroom only the built-in models and methods can be run, and no weights be loaded.")
    if len(queue.asked_by(visitor) | {job.id for job in jobs if job.active}) > MAX_JOBS:
        raise UserError(f"You can have {MAX_JOBS} jobs at a time. Wait for one to end, or cancel one.")
    if (seconds := sum(sum(job.plan.values()) for job in jobs)) > MAX_SECONDS:
        raise UserError(
            f"This would take {estimate.format_duration(seconds - MAX_SECONDS)} too long: the classroom's limit is "
            f"{estimate.format_duration(MAX_SECONDS)}. Use digits, or fewer epochs or seeds."
        )
