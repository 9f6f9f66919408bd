"""Long work is a generator, called a task. It yields events, and can be paused or stopped at any of them.

The engine only says how much work it has just done. `with_progress` turns that into the fraction that people see.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

T = TypeVar("T")
U = TypeVar("U")
Task: TypeAlias = Generator[object, None, T]
Phase = Literal[
    "wait", "download", "fine-tune", "score", "search", "ascend", "order", "ablate", "audit", "references", "measure"
]
PHASE_LABELS = {
    "wait": "Waiting for another job that needs the same model",
    "download": "Downloading",
    "fine-tune": "Fine-tuning the original model",
    "score": "Scoring the forget set",
    "search": "Searching for learning rates",
    "ascend": "Ascending",
    "order": "Computing the order",
    "ablate": "Separating the weights from BatchNorm's statistics",
    "audit": "Auditing",
    "references": "Training and unlearning the reference models",
    "measure": "Measuring",
}
LINEAR_UNTIL = 0.95  # of the expected work. Beyond it, progress nears 1 without reaching it


@dataclass(frozen=True)
class Work:
    """What was done since the last pause, usually in forward passes of one image."""

    amount: float


@dataclass(frozen=True)
class Progress:
    phase: Phase
    fraction: float


def map_events(task: Task[T], convert: Callable[[object], object | None]) -> Task[T]:
    """Run a task, passing on what `convert` makes of each event, unless that is None."""
    with closing(task):
        while True:
            try:
                event = convert(next(task))
            except StopIteration as stop:
                return stop.value
            if event is not None:
                yield event


def with_progress(task: Task[T], phase: Phase, expected_work: float) -> Task[T]:
    """Run a task as one phase, reporting its work as a fraction of what is expected."""
    done = 0.0

    def convert(event: object) -> object:
        nonlocal done
        if not isinstance(event, Work):
            return event
        done += event.amount / max(expected_work, 1)
        overrun = max(0, done - LINEAR_UNTIL)
        return Progress(phase, min(done, LINEAR_UNTIL) + (1 - LINEAR_UNTIL) * -math.expm1(-overrun))

    return map_events(task, convert)


def progress_span(task: Task[T], phase: Phase, start: float, end: float) -> Task[T]:
    """Run a task that reports fractions of its own, as the stretch from `start` to `end` of a phase."""

    def convert(event: object) -> object:
        return Progress(phase, start + event.fraction * (end - start)) if isinstance(event, Progress) else event

    return map_events(task, convert)


def as_one_part(task: Task[T], phase: Phase, index: int, parts: int) -> Task[T]:
    """Run a task with phases of its own as one of some equal parts of a phase. Waiting is still reported as that."""

    def convert(event: object) -> object:
        is_at_work = isinstance(event, Progress) and event.phase != "wait"
        return Progress(phase, index / parts) if is_at_work else event

    return map_events(task, convert)


def without_records(task: Task[T], receive: Callable[[object], object] = id) -> Task[T]:
    """Run a task, passing on its pauses alone. Its other events go to `receive`."""

    def convert(event: object) -> object | None:
        if isinstance(event, Work | Progress):
            return event
        receive(event)
        return None

    return map_events(task, convert)


def inside(context: Callable[[], AbstractContextManager[object]], task: Task[T]) -> Task[T]:
    """Run a task within a context that is left at every pause, so that other jobs do not run within it."""
    with closing(task):
        while True:
            try:
                with context():
                    event = next(task)
            except StopIteration as stop:
                return stop.value
            yield event


class Stopwatch:
    """Adds up the time within its blocks. With `inside`, that is a task's own time, without its pauses."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - began


def interleave(tasks: Sequence[Task[T]], on_result: Callable[[T, float], Task[None]]) -> Task[None]:
    """Always advance the task that has done least work. `on_result` gets each one's result and its own seconds."""
    work, seconds = dict.fromkeys(tasks, 0.0), dict.fromkeys(tasks, 0.0)
    with ExitStack() as stack:
        for task in tasks:
            stack.enter_context(closing(task))
        while work:
            task, began = min(work, key=work.__getitem__), time.perf_counter()
            try:
                event = next(task)
            except StopIteration as stop:
                del work[task]
                yield from on_result(stop.value, seconds[task] + time.perf_counter() - began)
                continue
            seconds[task] += time.perf_counter() - began
            if isinstance(event, Work):
                work[task] += event.amount
            yield event


def in_turns(first: Task[T], second: Task[U]) -> Task[tuple[T, U]]:
    """Advance two tasks one event at a time each, and return both results.

    While both are in one phase, its progress is that of the one which is further behind.
    """
    results: dict[object, Any] = {}
    latest: dict[object, Progress] = {}
    with closing(first), closing(second):
        while unfinished := [task for task in (first, second) if task not in results]:
            for task in unfinished:
                try:
                    event = next(task)
                except StopIteration as stop:
                    results[task] = stop.value
                    latest.pop(task, None)
                    continue
                if isinstance(event, Progress):
                    latest[task] = event
                    fractions = [each.fraction for each in latest.values() if each.phase == event.phase]
                    event = Progress(event.phase, min(fractions))
                yield event
    return results[first], results[second]


def run_to_end(task: Task[T], on_progress: Callable[[Progress], object]) -> T:
    while True:
        try:
            event = next(task)
        except StopIteration as stop:
            return stop.value
        if isinstance(event, Progress):
            on_progress(event)


def finish(task: Task[T], on_fraction: Callable[[float], object] = float) -> T:
    """Run a task to its end, and return its result."""
    return run_to_end(task, lambda progress: on_fraction(progress.fraction))
