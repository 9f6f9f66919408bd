"""The loss proxy: each sample's cross-entropy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.pieces.proxy import PROXIES, Proxy, Scored, Scorer

if TYPE_CHECKING:
    from explorer.engine.models.adapter import ModelAdapter
    from explorer.engine.samples import Samples
    from explorer.spec.settings import Settings


def make_scorer(model: ModelAdapter, _forget: Samples, _settings: Settings) -> Scorer:
    def score(batch: Samples) -> Scored:
        predictions = model.predict(batch, plain_kernels=True)
        return Scored(predictions.losses, predictions)

    return score


PROXIES.add(Proxy("loss", "Loss", "The sample's cross-entropy: how wrong the model is.", make_scorer, position=2))
