"""A caller's own proxy, method and orders, as the engine takes them."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from explorer.api.fingerprints import fingerprint
from explorer.engine.method_context import Batch
from explorer.engine.samples import Samples
from explorer.engine.setup import Pieces
from explorer.errors import UserError, unknown
from explorer.parsing import options
from explorer.pieces import signatures
from explorer.pieces.method import METHODS, Method, users_method
from explorer.pieces.order import ORDERS, Arrange, Batches, into_batches
from explorer.pieces.proxy import OWN_SCORES, PROXIES, Scored, Scorer, computable_proxies
from explorer.pieces.registry import NOTEBOOK
from explorer.spec.settings import Settings
from explorer.tasks.images.classifier import Classifier
from explorer.user_files import user_code
from explorer.user_files.user_code import is_registered_name

UserScorer = Callable[[nn.Module, Tensor, Tensor], ArrayLike]


def notebook_name(thing: object) -> str:
    own = getattr(getattr(thing, "func", thing), "__name__", type(thing).__name__)
    return NOTEBOOK + (re.sub(r"\W", "", own.replace("<lambda>", "own"))[:60] or "own")


def _summed_loss(loss: Callable[[Tensor, Tensor], Tensor], logits: Tensor, batch: Batch) -> Tensor:
    value = loss(logits, batch.labels)
    if not (isinstance(value, Tensor) and value.requires_grad and value.shape in ((), batch.labels.shape)):
        raise UserError("The loss must return a tensor made from the logits: their mean, or a value a sample.")
    return value.sum() if value.ndim else value * len(logits)


def _own_method(function: Callable[..., Any]) -> type[Method]:
    """Make a method of a function that is either a whole method or a loss."""
    if signatures.is_whole_method(function):
        return users_method(f"{notebook_name(function)}@{fingerprint(function)}", function)
    return users_method(notebook_name(function), partial(_summed_loss, function))


def _make_scorer(function: UserScorer, model: Classifier, _forget: Samples, _settings: Settings) -> Scorer:
    module = model.copy().module  # whatever the function does to it stays there
    module.register_forward_hook(lambda _module, _inputs, output: model.pick_output(output))

    def score(batch: Samples) -> Scored:
        values = torch.as_tensor(function(module, *batch.tensors())).detach().cpu().double().flatten()
        if len(values) != len(batch):
            raise UserError("The scoring function must return one finite number for each sample that it is given.")
        return Scored(values.numpy())

    return score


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


def extract(settings: dict[str, Any]) -> tuple[dict[str, Any], Pieces, dict[str, str]]:
    """Return the settings with a name for each function, its pieces, and the fingerprints that their names lack."""
    proxy, method = settings["proxy"], settings.get("method")
    if isinstance(proxy, str) and proxy not in computable_proxies():
        raise unknown("proxy", proxy, computable_proxies())
    if user_code.names_code(method) or is_registered_name(str(method)):
        raise UserError("Import your method, and give the function itself.")
    order_names, orders = _orders(settings.get("order"))
    fingerprints = {name: fingerprint(order) for name, order in orders.items()}
    names, methods, proxies = {"order": order_names}, [], []
    if callable(method):
        methods.append(own := _own_method(method))
        names |= {"method": own.name, "param": own.checked_parameters(own.spelt_parameters(settings.get("param")))}
        fingerprints[own.name] = fingerprint(method)
    if callable(proxy):
        proxies.append(replace(PROXIES[OWN_SCORES], make_scorer=partial(_make_scorer, proxy), needs_gradients=True))
        names["proxy"] = OWN_SCORES
    given = options.parse_values(settings | names)
    for name in map(str, [given.get("method"), *given.get("order", ())]):
        if name.startswith(NOTEBOOK) and name not in fingerprints:
            raise UserError(f"Give {name} as the function itself.")
    arranged = [replace(ORDERS[name], arrange=_arrange(order)) for name, order in orders.items()]
    return (
        given,
        Pieces(METHODS.including(methods), PROXIES.including(proxies), ORDERS.including(arranged)),
        fingerprints,
    )
