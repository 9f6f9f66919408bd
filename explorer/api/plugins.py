"""A caller's own loss and orders, as the engine takes them."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.engine.methods import Method, Targets
from explorer.errors import UserError
from explorer.spec.orders import NOTEBOOK, Arrange, Batches, into_batches


def name(thing: object) -> str:
    own = getattr(getattr(thing, "func", thing), "__name__", type(thing).__name__)
    return NOTEBOOK + (re.sub(r"\W", "", own.replace("<lambda>", "own"))[:60] or "own")


def method(loss: Callable[[Tensor, Tensor], Tensor]) -> Method:
    def summed(logits: Tensor, targets: Targets) -> Tensor:
        value = loss(logits, targets.labels)
        if not (isinstance(value, Tensor) and value.requires_grad and value.shape in ((), targets.labels.shape)):
            raise UserError("The loss must return a tensor made from the logits: their mean, or a value a sample.")
        return value.sum() if value.ndim else value * len(logits)

    return Method(summed)


def _arrange(order: Callable[..., Any]) -> Arrange:
    takes = inspect.signature(order).parameters

    def arrange(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
        found = order(
            scores.copy(), **{key: value for key, value in (("seed", seed), ("epoch", epoch)) if key in takes}
        )
        positions = np.array(found.cpu() if isinstance(found, torch.Tensor) else found)
        if positions.ndim != 1 or positions.dtype.kind not in "iu" or sorted(positions) != list(range(len(scores))):
            raise UserError(f"An order must return each position from 0 to {len(scores) - 1} once, as np.argsort does.")
        return into_batches(positions, size)

    return arrange


def orders(wanted: object) -> tuple[object, dict[str, Arrange]]:
    """The names of the orders asked for, and the caller's own by those names."""
    if not (callable(wanted) or isinstance(wanted, list | tuple)):
        return wanted, {}
    names: list[object] = []
    own: dict[str, Arrange] = {}
    for each in [wanted] if callable(wanted) else wanted:
        if callable(each):
            named = name(each).lower()
            own[named := f"{named}{len(own) + 1}" if named in own else named] = _arrange(each)
        names.append(named if callable(each) else each)
    return names, own
