"""Scores of how hard each forget sample is. They are computed in strict float32, whatever a run's precision."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from explorer.engine.evaluator import map_chunks
from explorer.engine.metrics import predictions_from_logits
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.proxies.gradient_norm import make_gradient_norm_scorer
from explorer.engine.proxies.loss import make_loss_scorer
from explorer.engine.proxies.mc_dropout import make_mc_dropout_scorer
from explorer.engine.proxies.scorer import Scored, Scorer
from explorer.engine.runtime import precision
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup, UserScorer
from explorer.errors import UserError
from explorer.spec.catalog import STRICT
from explorer.spec.settings import Settings
from explorer.steps import Steps, inside

_ONE_NUMBER_EACH = "The scoring function must return one finite number for each sample that it is given."


@dataclass(frozen=True)
class Proxy:
    make_scorer: Callable[[ModelAdapter, Samples, Settings], Scorer]  # from a model, the forget set and the settings
    cost: int = 1  # its time and memory for one sample, in forward passes


PROXIES = {
    "mc-dropout": Proxy(make_mc_dropout_scorer),
    "loss": Proxy(make_loss_scorer),
    "grad-norm": Proxy(make_gradient_norm_scorer, cost=6),
}


def _make_user_scorer(function: UserScorer, model: ModelAdapter, _forget: Samples, _settings: Settings) -> Scorer:
    module = model.copy().module  # whatever the function does to it stays there
    module.register_forward_hook(lambda _module, _inputs, output: model.pick_output(output))

    def score(batch: Samples) -> Scored:
        values = torch.as_tensor(function(module, *batch.tensors())).detach().cpu().double().flatten()
        if len(values) != len(batch):
            raise UserError(_ONE_NUMBER_EACH)
        return Scored(values.numpy())

    return score


def _proxy(setup: Setup, settings: Settings) -> Proxy | None:
    if settings.proxy and setup.plugins.scorer:
        return Proxy(partial(_make_user_scorer, setup.plugins.scorer))
    return PROXIES.get(str(settings.proxy))


def is_computable(setup: Setup, settings: Settings) -> bool:
    """Return whether there are scores at other weights. A file has none, and nor has an order without a proxy."""
    return _proxy(setup, settings) is not None


def cost(setup: Setup, settings: Settings) -> int:
    proxy = _proxy(setup, settings)
    return proxy.cost * len(setup.splits.forget) if proxy else 0


def score_model(setup: Setup, model: ModelAdapter, settings: Settings) -> Steps[Scored]:
    """Score the forget set at a model's present weights."""
    proxy, forget = _proxy(setup, settings), setup.splits.forget
    assert proxy, "callers check is_computable"

    def score() -> Steps[Scored]:
        model.set_mode(update_statistics=False)
        scorer, chunk_size = proxy.make_scorer(model, forget, settings), setup.evaluator.chunk_size // proxy.cost
        chunks = yield from map_chunks(scorer, forget, max(1, chunk_size), proxy.cost)
        logits: list[Tensor] = [chunk.logits for chunk in chunks if chunk.logits is not None]
        return Scored(np.concatenate([chunk.values for chunk in chunks]), torch.cat(logits) if logits else None)

    return inside(lambda: precision.configured(model.device, STRICT), score())


def score_original(setup: Setup, settings: Settings) -> Steps[np.ndarray]:
    """Score the forget set at the original weights. Where the arithmetic agrees, that pass also evaluates it."""
    scored = yield from score_model(setup, setup.original.model, settings)
    if not np.isfinite(scored.values).all():
        not_finite = "The original model's outputs are not finite, so its samples cannot be scored. Check its weights."
        raise UserError(_ONE_NUMBER_EACH if setup.plugins.scorer else not_finite)
    if scored.logits is not None and precision.is_strict_float32(setup.splits.device, setup.evaluator.precision):
        setup.original.forget_predictions = predictions_from_logits(scored.logits, setup.splits.forget.labels)
    return scored.values
