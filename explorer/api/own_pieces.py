"""A caller's own proxy, method, orders and metrics, as the engine takes them."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike
from torch import Tensor, nn

from explorer.api.fingerprints import fingerprint
from explorer.data import folders, sample_files, small_table
from explorer.engine.method_context import Batch
from explorer.engine.setup import Pieces
from explorer.engine.trainer import per_sample
from explorer.engine.users_code.user_functions import with_functions
from explorer.errors import UserError, unknown
from explorer.identity import digest
from explorer.parsing import options
from explorer.parsing.files import read_file
from explorer.pieces import order_names, signatures
from explorer.pieces.method import METHODS, Method, users_method
from explorer.pieces.order import ORDERS, Order, following_list
from explorer.pieces.proxy import OWN_SCORES, computable_proxies
from explorer.pieces.registry import NOTEBOOK
from explorer.pieces.task_kinds import TaskKind
from explorer.user_files import user_code
from explorer.user_files.shown_names import split_shown_name
from explorer.user_files.user_code import is_registered_name

UserScorer = Callable[[nn.Module, Tensor, Tensor], ArrayLike]


def notebook_name(thing: object) -> str:
    own = getattr(getattr(thing, "func", thing), "__name__", type(thing).__name__)
    return NOTEBOOK + (re.sub(r"\W", "", own.replace("<lambda>", "own"))[:60] or "own")


def _summed_loss(loss: Callable[[Tensor, Tensor], Tensor], logits: Tensor, batch: Batch) -> Tensor:
    value = loss(logits, batch.labels)
    if not (isinstance(value, Tensor) and value.requires_grad and value.shape in ((), batch.labels.shape)):
        raise UserError("The loss must return a tensor made from the logits: their mean, or a value a sample.")
    return per_sample(value.sum() if value.ndim else value * len(logits), batch.targets_per_sample)


def _own_method(function: Callable[..., Any]) -> type[Method]:
    """Make a method of a function that is either a whole method or a loss."""
    if signatures.is_whole_method(function):
        return users_method(f"{notebook_name(function)}@{fingerprint(function)}", function)
    return users_method(notebook_name(function), partial(_summed_loss, function))


class Extracted(NamedTuple):
    settings: dict[str, Any]  # with a name in the place of each function
    pieces: Pieces
    fingerprints: dict[str, str]  # of the functions, by their names


def named_functions(kind: str, wanted: object) -> tuple[list[str], dict[tuple[str, str], Callable[..., Any]]]:
    """Return the names of the orders or metrics that were asked for, and the caller's functions by those names."""
    names: list[str] = []
    functions: dict[tuple[str, str], Callable[..., Any]] = {}
    for item in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if callable(item):
            name = notebook_name(item).lower() if kind == "order" else notebook_name(item)
            names.append(f"{name}{len(functions) + 1}" if (kind, name) in functions else name)
            functions[kind, names[-1]] = item
        else:
            names += map(_refusing_code, options.parse_values({kind: [item]})[kind])
    return names, functions


def _refusing_code(name: Any) -> Any:
    typed = split_shown_name(str(name))[1]
    if typed.startswith(NOTEBOOK):
        raise UserError(f"Give {name} as the function itself.")
    if is_registered_name(typed) or (user_code.names_code(typed) and not order_names.is_own(typed)):
        raise UserError("Import your function, and give the function itself.")
    return name


def _listed_order(typed: str) -> Order:
    """Read an order that is given as @FILE, whose entries are rows of the caller's training set."""
    shown, path = split_shown_name(typed)
    content = read_file(Path(), path[1:].strip(), small_table.MAX_MB)
    rows = sample_files.read_order(content, sample_files.TrainingSplit(folders.MAX_IMAGES, ()))
    return following_list(ORDERS[order_names.of_list(shown, Path(path[1:]).name, digest(rows))], lambda: rows)


def extract(settings: dict[str, Any], task: TaskKind) -> Extracted:
    proxy, method = settings["proxy"], settings.get("method")
    if not callable(proxy) and _refusing_code(proxy) not in computable_proxies(task):
        raise unknown("proxy", proxy, computable_proxies(task))
    names: dict[str, Any] = {"proxy": OWN_SCORES} if callable(proxy) else {}
    functions = {("proxy", OWN_SCORES): proxy} if callable(proxy) else {}
    for kind in ("order", "metric"):
        if settings.get(kind) is not None:
            names[kind], own = named_functions(kind, settings[kind])
            functions |= own
    fingerprints = {name: fingerprint(function) for (kind, name), function in functions.items() if kind != "metric"}
    listed = {name: _listed_order(name) for name in names.get("order", ()) if split_shown_name(str(name))[1][:1] == "@"}
    names |= {"order": [listed[name].name if name in listed else name for name in names["order"]]} if listed else {}
    methods = [_own_method(method)] if callable(method) else []
    if methods:
        names["method"], fingerprints[methods[0].name] = methods[0].name, fingerprint(method)
    else:
        _refusing_code(method)
    pieces = Pieces(methods=METHODS.including(methods), orders=ORDERS.including(list(listed.values())))
    return Extracted(options.parse_values(settings | names), with_functions(pieces, functions), fingerprints)
