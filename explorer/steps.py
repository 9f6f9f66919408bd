"""Long work is a generator. It yields events, and can be paused or stopped at any of them.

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
Steps: TypeAlias = Generator[object, None, T]
Stage = Literal[
    "wait", "download", "fine-tune", "score", "search", "unlearn", "order", "ablate", "audit", "references", "measure"
]
STAGE_LABELS = {
    "wait": "Waiting for another job that needs the same model",
    "download": "Downloading",
    "fine-tune": "Fine-tuning the original model",
    "score": "Scoring the forget set",
    "search": "Searching for learning rates",
    "unlearn": "Unlearning",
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
    phase: Stage
    fraction: float


def map_events(steps: Steps[T], convert: Callable[[object], object | None]) -> Steps[T]:
    """Run a generator, passing on what `convert` makes of each event, unless that is None."""
    with closing(steps):
        while True:
            try:
                event = convert(next(steps))
            except StopIteration as stop:
                return stop.value
            if event is not None:
                yield event


def with_progress(steps: Steps[T], phase: Stage, expected_work: float) -> Steps[T]:
    """Run a generator as one phase, reporting its work as a fraction of what is expected."""
    done = 0.0

    def convert(event: object) -> object:
        nonlocal done
        if not isinstance(event, Work):
            return event
        done += event.amount / max(expected_work, 1)
        overrun = max(0, done - LINEAR_UNTIL)
        return Progress(phase, min(done, LINEAR_UNTIL) + (1 - LINEAR_UNTIL) * -math.expm1(-overrun))

    return map_events(steps, convert)


def progress_span(steps: Steps[T], phase: Stage, start: float, end: float) -> Steps[T]:
    """Run a generator that reports fractions of its own, as the stretch from `start` to `end` of a phase."""

    def convert(event: object) -> object:
        if not isinstance(event, Progress) or event.phase == "wait":
            return event
        return Progress(phase, start + event.fraction * (end - start))

    return map_events(steps, convert)


def without_records(steps: Steps[T], receive: Callable[[object], object] = id) -> Steps[T]:
    """Run a generator, passing on its pauses alone. Its other events go to `receive`."""

    def convert(event: object) -> object | None:
        if isinstance(event, Work | Progress):
            return event
        receive(event)
        return None

    return map_events(steps, convert)


def inside(context: Callable[[], AbstractContextManager[object]], steps: Steps[T]) -> Steps[T]:
    """Run a generator within a context that is left at every pause, so that other jobs do not run within it."""
    with closing(steps):
        while True:
            try:
                with context():
                    event = next(steps)
            except StopIteration as stop:
                return stop.value
            yield event


class Stopwatch:
    """Adds up the time within its blocks. With `inside`, that is a generator's own time, without its pauses."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - began


def interleave(generators: Sequence[Steps[T]], on_result: Callable[[T, float], Steps[None]]) -> Steps[None]:
    """Always advance the generator that has done least work. `on_result` gets each one's result and its own seconds."""
    work, seconds = dict.fromkeys(generators, 0.0), dict.fromkeys(generators, 0.0)
    with ExitStack() as stack:
        for steps in generators:
            stack.enter_context(closing(steps))
        while work:
            steps, began = min(work, key=work.__getitem__), time.perf_counter()
            try:
                event = next(steps)
            except StopIteration as stop:
                del work[steps]
                yield from on_result(stop.value, seconds[steps] + time.perf_counter() - began)
                continue
            seconds[steps] += time.perf_counter() - began
            if isinstance(event, Work):
                work[steps] += event.amount
            yield event


def in_turns(first: Steps[T], second: Steps[U]) -> Steps[tuple[T, U]]:
    """Advance two generators one event at a time each, and return both results.

    While both are in one phase, its progress is that of the one which is further behind.
    """
    results: dict[object, Any] = {}
    latest: dict[object, Progress] = {}
    with closing(first), closing(second):
        while unfinished := [steps for steps in (first, second) if steps not in results]:
            for steps in unfinished:
                try:
                    event = next(steps)
                except StopIteration as stop:
                    results[steps] = stop.value
                    latest.pop(steps, None)
                    continue
                if isinstance(event, Progress):
                    latest[steps] = event
                    fractions = [progress.fraction for progress in latest.values() if progress.phase == event.phase]
                    event = Progress(event.phase, min(fractions))
                yield event
    return results[first], results[second]


def finish(steps: Steps[T], on_progress: Callable[[Progress], object] = id) -> T:
    """Run a generator to its end, and return its result."""
    while True:
        try:
            event = next(steps)
        except StopIteration as stop:
            return stop.value
        if isinstance(event, Progress):
            on_progress(event)
