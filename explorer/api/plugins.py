"""A caller's own proxy, method and orders, as the engine takes them."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.api.fingerprints import fingerprint
from explorer.engine.methods.base import Method, UserFunction, UserLoss
from explorer.engine.methods.phases import Batch
from explorer.engine.setup import Plugins
from explorer.errors import UserError, unknown
from explorer.spec import catalog, options, user_methods, user_sources
from explorer.spec.orders import Arrange, Batches, into_batches
from explorer.spec.registry import NOTEBOOK, is_registered_name


def notebook_name(thing: object) -> str:
    own = getattr(getattr(thing, "func", thing), "__name__", type(thing).__name__)
    return NOTEBOOK + (re.sub(r"\W", "", own.replace("<lambda>", "own"))[:60] or "own")


def _loss_as_method(loss: Callable[[Tensor, Tensor], Tensor]) -> Method:
    def summed(logits: Tensor, batch: Batch) -> Tensor:
        value = loss(logits, batch.labels)
        if not (isinstance(value, Tensor) and value.requires_grad and value.shape in ((), batch.labels.shape)):
            raise UserError("The loss must return a tensor made from the logits: their mean, or a value a sample.")
        return value.sum() if value.ndim else value * len(logits)

    return UserLoss.using(summed)


def _own_method(function: Callable[..., Any], param: object) -> tuple[str, Method, object]:
    """Return the name, the method and the parameters of a function that is either a loss or a whole method."""
    name = notebook_name(function)
    if not user_methods.is_whole_method(function):
        return name, _loss_as_method(function), param
    parameters = user_methods.given_parameters(name.removeprefix(NOTEBOOK), user_methods.signature_of(function), param)
    return f"{name}@{fingerprint(function)}", UserFunction.using(function), parameters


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


def _orders(wanted: object) -> tuple[object, dict[str, Callable[..., Any]]]:
    """Return the names of the orders that were asked for, and the caller's own by those names."""
    if not (callable(wanted) or isinstance(wanted, list | tuple)):
        return wanted, {}
    names: list[object] = []
    own: dict[str, Callable[..., Any]] = {}
    for each in [wanted] if callable(wanted) else wanted:
        if callable(each):
            named = notebook_name(each).lower()
            own[named := f"{named}{len(own) + 1}" if named in own else named] = each
        names.append(named if callable(each) else each)
    return names, own


def extract(settings: dict[str, Any]) -> tuple[dict[str, Any], Plugins]:
    """Return the settings with a name in the place of each function, and those functions."""
    proxy, method = settings["proxy"], settings.get("method")
    if isinstance(proxy, str) and proxy not in catalog.PROXIES:
        raise unknown("proxy", proxy, catalog.PROXIES)
    order_names, orders = _orders(settings.get("order"))
    methods, param = {}, settings.get("param")
    fingerprints = {name: fingerprint(order) for name, order in orders.items()}
    if user_sources.names_code(method) or is_registered_name(str(method)):
        raise UserError("Import your method, and give the function itself.")
    if callable(method):
        function, (method, own, param) = method, _own_method(method, param)
        methods[method] = own
        fingerprints |= {method: fingerprint(function)} if isinstance(own, UserLoss) else {}
    names = {
        "order": order_names,
        "method": method,
        "param": param,
        "proxy": proxy if isinstance(proxy, str) else catalog.OWN_SCORES,
    }
    given = options.parse_values(settings | names)
    for name in map(str, [given.get("method"), *given.get("order", ())]):
        if name.startswith(NOTEBOOK) and name not in orders | methods:
            raise UserError(f"Give {name} as the function itself.")
    arranged = {name: _arrange(order) for name, order in orders.items()}
    return given, Plugins(None if isinstance(proxy, str) else proxy, arranged, methods, fingerprints)
