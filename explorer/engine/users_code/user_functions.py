"""A user's function as a proxy, an order or a metric, whether it comes from a file or from a caller of the API.

Each gets copies, and random generators that are seeded for it alone. So it can disturb no run, and gives one result.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch

from explorer.engine.audit.examined import Examined
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime.devices import CPU
from explorer.engine.runtime.handover import RandomStreams
from explorer.engine.samples import Samples
from explorer.engine.setup import Pieces
from explorer.errors import UserError, failure_in, is_out_of_memory
from explorer.pieces import signatures
from explorer.pieces.order import Batches, into_batches
from explorer.pieces.proxy import Scored, Scorer
from explorer.spec.settings import Settings

Function = Callable[..., Any]
METRIC_BATCH_SIZE = 128


@contextmanager
def _their_turn(what: str, streams: RandomStreams) -> Iterator[None]:
    try:
        with streams.active():
            yield
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):
            raise
        raise failure_in(what, error) from error


def _make_scorer(function: Function, model: ModelAdapter, _forget: Samples, settings: Settings) -> Scorer:
    module, streams = model.users_copy(returns_logits=True), RandomStreams(settings.base_seed, model.device)

    def score(batch: Samples) -> Scored:
        with _their_turn("The scoring function", streams):
            returned = function(module, *model.users_inputs(batch))
            values = torch.as_tensor(returned).detach().cpu().double().flatten()
        if len(values) != len(batch):
            raise UserError("The scoring function must return one finite number for each sample that it is given.")
        return Scored(values.numpy())

    return score


def _arrange(function: Function, scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    offered = {"seed": seed, "epoch": epoch}
    given = {name: offered[name] for name in signatures.taken_by(function, offered)}
    # A function that does not ask for the epoch is one order for all epochs, even if it draws at random.
    stream = np.random.SeedSequence([seed, given.get("epoch", 0)]).generate_state(1)[0]
    with _their_turn("The order", RandomStreams(int(stream), CPU)):
        returned = function(scores.copy(), **given)
        positions = np.array(returned.cpu() if isinstance(returned, torch.Tensor) else returned)
    if positions.ndim != 1 or positions.dtype.kind not in "iu" or sorted(positions) != list(range(len(scores))):
        raise UserError(f"An order must return each position from 0 to {len(scores) - 1} once, as np.argsort does.")
    return into_batches(positions, size)


def _measure(label: str, function: Function, examined: Examined) -> float | None:
    splits, model = examined.setup.splits, examined.model
    models = {"unlearned": examined, **examined.references}
    sets = {"forget": splits.forget, "retain": splits.retain, "test": splits.test}

    def argument(name: str) -> object:
        if name not in sets:
            return models[name].model.users_copy()  # type: ignore[index]
        size = min(METRIC_BATCH_SIZE, examined.setup.evaluator.chunk_size)
        return model.users_loader(lambda _: sets[name].batches(size), size, lambda *_: None)

    given = {name: argument(name) for name in signatures.taken_by(function, signatures.METRIC_ARGUMENTS)}
    with _their_turn(f"The metric {label}", RandomStreams(0, model.device)):
        returned = function(**given)
    try:
        value = float(returned.detach() if isinstance(returned, torch.Tensor) else returned)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"The metric {label} must return one number, not {str(returned)[:80]}.") from error
    return value if math.isfinite(value) else None


def with_functions(pieces: Pieces, functions: Mapping[tuple[str, str], Function]) -> Pieces:
    """Return the pieces with these functions, which are given by their kinds and names."""
    proxies, orders, metrics = [], [], []
    for (kind, name), function in functions.items():
        signatures.checked_signature(kind, function)
        if kind == "proxy":
            make_scorer = partial(_make_scorer, function)
            proxies.append(replace(pieces.proxies[name], make_scorer=make_scorer, needs_gradients=True))
        elif kind == "order":
            orders.append(replace(pieces.orders[name], arrange=partial(_arrange, function)))
        else:
            metric = pieces.metrics[name]
            takes_retrained = signatures.taken_by(function, ["retrained"])
            need: Literal["model", "retrained"] = "retrained" if takes_retrained else "model"
            metrics.append(replace(metric, measure=partial(_measure, metric.label, function), needs=(need,)))
    return pieces._replace(
        proxies=pieces.proxies.including(proxies),
        orders=pieces.orders.including(orders),
        metrics=pieces.metrics.including(metrics),
    )
