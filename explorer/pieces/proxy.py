"""What a proxy is: for a model, it makes a function from a batch of samples to their scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from explorer.pieces.engine_types import Predictions, Samples, Settings
from explorer.pieces.registry import Registry, registering, short_name
from explorer.pieces.task_kinds import TASKS, TaskKind, offered

OWN_SCORES = "file"  # the proxy of a run whose scores the user supplied


class Scored(NamedTuple):
    values: np.ndarray
    predictions: Predictions | None = None  # of a plain forward pass, if the proxy made one


Scorer = Callable[[Samples], Scored]


@dataclass(frozen=True)
class Proxy:
    # From a model, the forget set and the settings. Scores that were read from a file cannot be computed again.
    make_scorer: Callable[[Any, Samples, Settings], Scorer] | None
    help: str
    name: str
    label: str
    position: int = 100  # in lists
    cost: int = 1  # its time and memory for one sample, in forward passes
    settings: tuple[str, ...] = ()  # those that its scores depend on
    needs_gradients: bool = False
    tasks: tuple[TaskKind, ...] = TASKS  # that it suits


PROXIES = Registry(lambda name: Proxy(None, "A proxy of your own.", name, short_name(name)))
register_proxy = registering(PROXIES, Proxy)
PROXIES.add(Proxy(None, "Scores from a CSV file.", OWN_SCORES, "Your own scores", position=1000))


def proxies_beside(*names: str | None) -> list[str]:
    """Return the built-in proxies, and any others among these."""
    return list(dict.fromkeys([*PROXIES, *filter(None, names)]))


def computable_proxies(task: TaskKind) -> list[str]:
    return [name for name in offered(PROXIES, task) if PROXIES[name].make_scorer]
