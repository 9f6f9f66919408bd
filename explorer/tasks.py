"""Long work is a generator: it yields events, and can be paused or stopped at any of them."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

T = TypeVar("T")
Task: TypeAlias = Generator[object, None, T]
Phase = Literal["wait", "download", "fine-tune", "score", "search", "ascend", "audit", "measure"]


PHASE_LABELS = {
    "wait": "Waiting for another job that needs the same model",
    "download": "Downloading",
    "fine-tune": "Fine-tuning the base model",
    "score": "Scoring the forget set",
    "search": "Searching for rates",
    "ascend": "Ascending",
    "audit": "Auditing",
    "measure": "Measuring",
}


@dataclass(frozen=True)
class Progress:
    phase: Phase
    fraction: float


def progress_span(task: Task[T], phase: Phase, start: float = 0.0, end: float = 1.0) -> Task[T]:
    """Run `task`, reporting its progress as the stretch from `start` to `end` of `phase`."""
    with closing(task):
        while True:
            try:
                event = next(task)
            except StopIteration as stop:
                return stop.value
            if isinstance(event, Progress) and event.phase != "wait":
                event = Progress(phase, start + event.fraction * (end - start))
            yield event


def in_sequence(tasks: Sequence[Task[object]], phase: Phase) -> Task[None]:
    """Run tasks one after the other, each as an equal stretch of `phase`."""
    for index, task in enumerate(tasks):
        yield from progress_span(task, phase, index / len(tasks), (index + 1) / len(tasks))


def run_to_end(task: Task[T], watch: Callable[[Progress], object]) -> T:
    """Run `task` to its end, showing `watch` its progress."""
    while True:
        try:
            event = next(task)
        except StopIteration as stop:
            return stop.value
        if isinstance(event, Progress):
            watch(event)


def finish(task: Task[T], watch: Callable[[float], object] = float) -> T:
    """The same, where at most the fraction is of interest."""
    return run_to_end(task, lambda progress: watch(progress.fraction))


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
