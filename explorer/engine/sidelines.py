"""Looking at copies of a model on idle cores while its steps go on. Each look has one core, so no bit changes."""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import nn

from explorer.tasks import Progress, Task

_cores = ContextVar("cores", default=1)


@contextmanager
def using(cores: int) -> Iterator[None]:
    token = _cores.set(cores)
    try:
        yield
    finally:
        _cores.reset(token)


@cache
def _pool(cores: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores, "sideline", initializer=torch.set_num_threads, initargs=(1,))


def _records(task: Task[None]) -> list[object]:
    return [event for event in task if not isinstance(event, Progress)]


class Sideline:
    """One run's looks. What they yield comes in the order in which they were begun."""

    def __init__(self) -> None:
        self._open: deque[Future[list[object]]] = deque()

    def look(self, task: Callable[[nn.Module], Task[None]], model: nn.Module) -> Task[None]:
        """With no core to spare, it is done now."""
        if (cores := _cores.get()) < 2:
            yield from self.collect()
            yield from task(model)
        else:
            self._open.append(_pool(cores).submit(_records, task(copy.deepcopy(model))))
            yield from self.collect(leaving=cores)

    def collect(self, leaving: int = 0) -> Iterator[object]:
        """The records of the looks that have ended, after waiting for all but so many."""
        while len(self._open) > leaving or (self._open and self._open[0].done()):
            yield from self._open.popleft().result()
