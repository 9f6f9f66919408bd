"""Did the weights forget, or BatchNorm's running statistics? Each half of a run's change is tried alone."""

import copy
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from explorer.engine import layers
from explorer.tasks import Task, progress_span

T = TypeVar("T")


def halves(
    base: nn.Module, model: nn.Module, measure: Callable[[nn.Module], Task[T]], original: T, final: T
) -> Task[dict[str, T | None]]:
    """`measure` of the new weights with the old statistics, and of the old weights with the new statistics.

    `original` and `final` are what it gives for `base` and `model`, which are not measured again.
    """

    def mixed(weights: nn.Module, statistics: nn.Module, start: float) -> Task[T]:
        both = copy.deepcopy(weights)
        both.load_state_dict(dict(statistics.named_buffers()), strict=False)
        return progress_span(measure(both), "measure", start, start + 0.5)

    if not layers.batchnorms(model):
        return {"weights_only": None, "statistics_only": None}
    if all(map(torch.equal, model.buffers(), base.buffers())):
        return {"weights_only": final, "statistics_only": original}
    if all(map(torch.equal, model.parameters(), base.parameters())):
        return {"weights_only": original, "statistics_only": final}
    return {"weights_only": (yield from mixed(model, base, 0)), "statistics_only": (yield from mixed(base, model, 0.5))}
