"""A caller's own proxy, loss and orders, as the engine takes them."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.engine.methods import Batch, Method
from explorer.engine.methods.base import UserLoss
from explorer.engine.setup import Plugins
from explorer.errors import UserError, unknown
from explorer.spec import catalog, options
from explorer.spec.orders import Arrange, Batches, into_batches
from explorer.spec.registry import NOTEBOOK


def notebook_name(thing: object) -> str:
    own = getattr(getattr(thing, "func", thing), "__name__", type(thing).__name__)
    return NOTEBOOK + (re.sub(r"\W", "", own.replace("<lambda>", "own"))[:60] or "own")


def _method(loss: Callable[[Tensor, Tensor], Tensor]) -> Method:
    def summed(logits: Tensor, batch: Batch) -> Tensor:
        value = loss(logits, batch.labels)
        if not (isinstance(value, Tensor) and value.requires_grad and value.shape in ((), batch.labels.shape)):
            raise UserError("The loss must return a tensor made from the logits: their mean, or a value a sample.")
        return value.sum() if value.ndim else value * len(logits)

    return UserLoss.using(summed)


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


def _orders(wanted: object) -> tuple[object, dict[str, Arrange]]:
    """Return the names of the orders that were asked for, and the caller's own by those names."""
    if not (callable(wanted) or isinstance(wanted, list | tuple)):
        return wanted, {}
    names: list[object] = []
    own: dict[str, Arrange] = {}
    for each in [wanted] if callable(wanted) else wanted:
        if callable(each):
            named = notebook_name(each).lower()
            own[named := f"{named}{len(own) + 1}" if named in own else named] = _arrange(each)
        names.append(named if callable(each) else each)
    return names, own


def extract(settings: dict[str, Any]) -> tuple[dict[str, Any], Plugins]:
    """Return the settings with a name in the place of each function, and those functions."""
    proxy, method = settings["proxy"], settings.get("method")
    if isinstance(proxy, str) and proxy not in catalog.PROXIES:
        raise unknown("proxy", proxy, catalog.PROXIES)
    order_names, orders = _orders(settings.get("order"))
    methods = {notebook_name(method): _method(method)} if callable(method) else {}
    names = {
        "order": order_names,
        "method": next(iter(methods), method),
        "proxy": proxy if isinstance(proxy, str) else catalog.OWN_SCORES,
    }
    given = options.parse_values(settings | names)
    for name in map(str, [given.get("method"), *given.get("order", ())]):
        if name.startswith(NOTEBOOK) and name not in orders | methods:
            raise UserError(f"Give {name} as the function itself.")
    return given, Plugins(None if isinstance(proxy, str) else proxy, orders, methods)
