"""Scoring the forget set by a proxy. That is done in strict float32, whatever a run's precision."""

import numpy as np
import torch

from explorer.engine.evaluator import map_chunks
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions
from explorer.engine.runtime import precision
from explorer.engine.setup import Setup
from explorer.errors import UserError
from explorer.pieces.proxy import OWN_SCORES, Scored
from explorer.spec.catalog import STRICT
from explorer.spec.settings import Settings
from explorer.steps import Steps, inside


def is_computable(setup: Setup, settings: Settings) -> bool:
    """Return whether there are scores at other weights. A file has none, and nor has an order without a proxy."""
    return settings.proxy is not None and setup.pieces.proxies[settings.proxy].make_scorer is not None


def score_model(setup: Setup, model: ModelAdapter, settings: Settings) -> Steps[Scored]:
    """Score the forget set at a model's present weights."""
    proxy, forget = setup.pieces.proxies[settings.proxy or OWN_SCORES], setup.splits.forget

    def score() -> Steps[Scored]:
        assert proxy.make_scorer, "callers check is_computable"
        model.set_mode(update_statistics=False)
        scorer = torch.set_grad_enabled(proxy.needs_gradients)(proxy.make_scorer(model, forget, settings))
        chunks = yield from map_chunks(scorer, forget, max(1, setup.evaluator.chunk_size // proxy.cost), proxy.cost)
        predictions = [chunk.predictions for chunk in chunks if chunk.predictions]
        values = np.concatenate([chunk.values for chunk in chunks])
        return Scored(values, Predictions.joined(predictions) if predictions else None)

    return inside(lambda: precision.configured(model.device, STRICT), score())


def score_original(setup: Setup, settings: Settings) -> Steps[np.ndarray]:
    """Score the forget set at the original weights. Where the arithmetic agrees, that pass also evaluates it."""
    scored = yield from score_model(setup, setup.original.model, settings)
    if not np.isfinite(scored.values).all():
        raise UserError(
            "The original model's outputs are not finite, or else the scoring function does not return one finite "
            "number for each sample. Check its weights."
        )
    if scored.predictions and precision.is_strict_float32(setup.splits.device, setup.evaluator.precision):
        setup.original.forget_predictions = scored.predictions
    return scored.values
