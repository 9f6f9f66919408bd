"""File locks. The system frees one when its holder dies, so a free lock proves that nobody is at work."""

from collections.abc import Iterable
from contextlib import ExitStack

from filelock import FileLock, Timeout

from explorer.paths import home
from explorer.steps import Progress, Steps


def try_acquire(names: Iterable[str], patience: float = 0) -> ExitStack | None:
    """Take all of the locks, held until the result is closed, or None if one is taken."""
    with ExitStack() as held:
        try:
            for name in names:
                held.enter_context(FileLock(home("locks") / f"{name}.lock").acquire(timeout=patience))
        except Timeout:
            return None
        return held.pop_all()


def is_held(name: str) -> bool:
    lock = try_acquire([name])
    if lock:
        lock.close()
    return lock is None


def acquire(*names: str) -> Steps[ExitStack]:
    """Wait for the locks without blocking the worker, which may itself be running their holder."""
    while (held := try_acquire(names)) is None:
        yield Progress("wait", 0)
    return held
