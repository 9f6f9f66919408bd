"""Evaluating copies of a model on idle cores while its steps go on. Each task has one core, so no bit changes."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch

from explorer.engine.models.adapter import ModelAdapter
from explorer.tasks import Task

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


class BackgroundTasks:
    """What the tasks yield comes out in the order in which they were submitted."""

    def __init__(self) -> None:
        self._pending: deque[Future[list[object]]] = deque()

    def submit(self, task: Callable[[ModelAdapter], Task[None]], model: ModelAdapter) -> Task[None]:
        """Start a task on a copy of the model or, with no core to spare, carry it out now."""
        cores = _cores.get()
        if cores < 2:
            yield from self.collect(wait=True)
            yield from task(model)
            return
        self._pending.append(_thread_pool(cores).submit(list, task(model.copy())))
        while len(self._pending) > cores:
            yield from self._pending.popleft().result()

    def collect(self, wait: bool) -> Iterator[object]:
        """Yield the events of the tasks that have ended or, with `wait`, of all."""
        while self._pending and (wait or self._pending[0].done()):
            yield from self._pending.popleft().result()
