"""Running an ordinary function as a generator: on a thread of its own, which takes turns with the caller's."""

import random
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
import torch

T = TypeVar("T")


class _Cancelled(BaseException):
    """Unwinds the function. It is no Exception, so that the function's own handlers let it through."""


class RandomStreams:
    """The global random generators as one run has them, so that runs which take turns cannot disturb each other."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._device = device
        self._accelerator = torch.get_device_module(device) if device.type in ("cuda", "mps") else None
        outside = self._read()
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if self._accelerator:
            with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
                self._accelerator.manual_seed(seed)
        self._own = self._read()
        self._write(outside)

    def _read(self) -> tuple[Any, ...]:
        on_accelerator = self._accelerator.get_rng_state(self._device) if self._accelerator else None
        return random.getstate(), np.random.get_state(), torch.get_rng_state(), on_accelerator

    def _write(self, states: tuple[Any, ...]) -> None:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
        if self._accelerator:
            self._accelerator.set_rng_state(states[3], self._device)

    @contextmanager
    def active(self) -> Iterator[None]:
        outside = self._read()
        self._write(self._own)
        try:
            yield
        finally:
            self._own = self._read()
            self._write(outside)


def as_generator(
    function: Callable[[Callable[[T], None]], None], around_turn: Callable[[], AbstractContextManager[object]]
) -> Generator[T, None, None]:
    """Call `function(hand_over)`, and yield each value that it hands over. It waits until the next one is asked for.

    What it raises is raised here. Closing the generator ends the function at its next handover.
    """
    answers: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    may_go_on, cancelled = threading.Semaphore(0), threading.Event()

    def wait_for_turn() -> None:
        if not cancelled.is_set():
            may_go_on.acquire()
        if cancelled.is_set():
            raise _Cancelled

    def hand_over(value: T) -> None:
        answers.put(("value", value))
        wait_for_turn()

    def run() -> None:
        try:
            wait_for_turn()
            function(hand_over)
            answers.put(("end", None))
        except BaseException as error:
            answers.put(("error", error))

    threading.Thread(target=run, name="user's method", daemon=True).start()
    try:
        while True:
            with around_turn():
                may_go_on.release()
                kind, content = answers.get()
            if kind == "error":
                raise content
            if kind == "end":
                return
            yield content
    finally:
        cancelled.set()
        may_go_on.release()
