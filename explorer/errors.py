"""The one kind of error that people see: it names a cause and a remedy, and never shows a traceback."""

import difflib
import errno
import sqlite3
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class UserError(ValueError):
    """Something that the user can put right."""


class NotEnoughMemory(UserError):
    """Work that was refused because it would not fit into the memory that is free now."""


class DiskFull(OSError):
    """A write that failed for lack of space. Unlike the system's own error, its `filename` is the file written."""


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    signs = ("out of memory", "can't allocate memory", "status_alloc_failed")
    return isinstance(error, MemoryError | NotEnoughMemory) or any(sign in text for sign in signs)


def unknown(kind: str, value: object, valid: Iterable[str]) -> UserError:
    """Return the error for a misspelt name, with the nearest valid one."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(value).lower()[:100], names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UserError(f"Unknown {kind} '{str(value)[:100]}'.{hint} Choose from: {first_few(names, 30)}.")


def first_few(items: Sequence[object], most: int = 8) -> str:
    """Return the first few items, and how many more there are."""
    listed = ", ".join(str(item) for item in items[:most])
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"


def explain(error: BaseException) -> str | None:
    """Return a message for a failure that is not a fault in this program, or None if it is one."""
    if isinstance(error, UserError):
        return str(error)
    text = str(error).lower()
    if getattr(error, "errno", None) == errno.ENOSPC or "disk is full" in text or "no space left" in text:
        is_the_store = isinstance(error, sqlite3.Error)
        where = "under EXPLORER_HOME" if is_the_store else "where the output goes, or under EXPLORER_HOME,"
        where = f"for {error.filename}" if isinstance(error, DiskFull) else where
        return f"The disk is full. Finished runs are intact; free some space {where} and try again."
    if is_out_of_memory(error):
        return (
            "The device ran out of memory, which other processes may be using too. Try again when it is free, or use "
            "a smaller batch size, a smaller recipe or bfloat16 precision."
        )
    if "no kernel image" in text or "nvidia driver" in text:
        return "This build of torch cannot use the GPU. For the way out, run: unlearning-explorer doctor"
    if "database is locked" in text:
        return "Another process holds the store and does not let go. If a worker was stopped, resume it or end it."
    if isinstance(error, sqlite3.OperationalError) or type(error) is sqlite3.DatabaseError:
        return f"The store cannot be used ({error}). Check that EXPLORER_HOME is on a writable disk that is not full."
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    return None


@contextmanager
def reported(show: Callable[[str], object]) -> Iterator[None]:
    """End the block with a message where `explain` has one."""
    try:
        yield
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        show(message)


def failure_in(what: str, error: BaseException) -> UserError:
    """Return the error for a failure in a user's code, with the last line of theirs that ran."""
    installed = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parent))
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(installed)]
    where = f" in line {theirs[-1].lineno} of {Path(theirs[-1].filename).name}" if theirs else ""
    return UserError(f"{what} failed{where}. {type(error).__name__}: {str(error)[:300]}")
