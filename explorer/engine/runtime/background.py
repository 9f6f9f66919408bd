"""Evaluating and training on the cores that a tiny model leaves idle. Each gets one core, so no bit changes."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache

import torch

from explorer.engine.models.adapter import ModelAdapter
from explorer.steps import Steps, Work

STRETCH_SECONDS = 0.1  # of work on another thread, which is how long a cancellation can wait
MAX_BEHIND = 4  # tasks of one run. The steps wait only then, so that the picture stays with them and memory is bounded

_cores = ContextVar("cores", default=1)


@contextmanager
def using_cores(cores: int) -> Iterator[None]:
    """Allow background tasks within a block, if there are two cores or more."""
    token = _cores.set(cores)
    try:
        yield
    finally:
        _cores.reset(token)


@cache
def _thread_pool(cores: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores, "background", initializer=torch.set_num_threads, initargs=(1,))


def _advance(steps: Steps[None]) -> list[object]:
    """Return a generator's next events, or none once it has ended. An event other than Work is always the last."""
    events, began = [], time.perf_counter()
    for event in steps:
        events.append(event)
        if not isinstance(event, Work) or time.perf_counter() - began > STRETCH_SECONDS:
            break
    return events


def on_spare_core(steps: Steps[None]) -> Steps[None]:
    """Run a generator on another thread if there is a core for it, so that one in turns with it runs meanwhile."""
    if _cores.get() < 2:
        return (yield from steps)
    pool = _thread_pool(_cores.get())
    with closing(steps):
        while True:
            stretch = pool.submit(_advance, steps)
            try:
                while wait([stretch], STRETCH_SECONDS / 20).not_done:
                    yield Work(0)
            finally:
                wait([stretch])
            if not stretch.result():
                return None
            yield from stretch.result()


class BackgroundTasks:
    """What the tasks yield comes out in the order in which they were submitted."""

    def __init__(self) -> None:
        self._pending: deque[tuple[Future[list[object]], ModelAdapter]] = deque()
        self._spare: list[ModelAdapter] = []  # filling one of these is quicker than making another copy

    def _copy_of(self, model: ModelAdapter) -> ModelAdapter:
        if not self._spare:
            return model.copy()
        (copy := self._spare.pop()).module.load_state_dict(model.module.state_dict())
        return copy

    def submit(self, steps: Callable[[ModelAdapter], Steps[None]], model: ModelAdapter) -> Steps[None]:
        """Start some work on a copy of the model or, with no core to spare, carry it out now."""
        cores = _cores.get()
        if cores < 2:
            yield from self.collect(wait=True)
            yield from steps(model)
            return
        copy = self._copy_of(model)
        self._pending.append((_thread_pool(cores).submit(list, steps(copy)), copy))
        while len(self._pending) > MAX_BEHIND:
            yield from self._oldest()

    def _oldest(self) -> Iterator[object]:
        """Yield the oldest task's events. Until it has ended, other runs get their turns."""
        task, copy = self._pending[0]
        while wait([task], STRETCH_SECONDS / 5).not_done:
            yield Work(0)
        self._pending.popleft()
        self._spare.append(copy)
        yield from task.result()

    def collect(self, wait: bool) -> Iterator[object]:
        """Yield the events of the tasks that have ended or, with `wait`, of all."""
        while self._pending and (wait or self._pending[0][0].done()):
            yield from self._oldest()
