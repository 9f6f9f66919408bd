"""The loss proxy: each sample's cross-entropy."""

import torch

from explorer.engine.metrics import predictions_from_logits
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.proxies.scorer import Scored, Scorer
from explorer.engine.samples import Samples
from explorer.spec.settings import Settings


def make_loss_scorer(model: ModelAdapter, _forget: Samples, _settings: Settings) -> Scorer:
    @torch.no_grad()
    def score(batch: Samples) -> Scored:
        logits = model(batch.inputs())
        return Scored(predictions_from_logits(logits, batch.labels).losses, logits)

    return score
