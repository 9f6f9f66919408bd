"""The MC-dropout proxy: the entropy of the mean softmax over many passes with dropout before the head."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.pieces.proxy import PROXIES, Proxy, Scored, Scorer

if TYPE_CHECKING:
    from explorer.engine.models.adapter import ModelAdapter
    from explorer.engine.samples import Samples
    from explorer.spec.settings import Settings


def make_scorer(model: ModelAdapter, _forget: Samples, settings: Settings) -> Scorer:
    from torch.special import entr

    def score(batch: Samples) -> Scored:
        logits, predictions = model.dropout_passes(batch, settings.passes, settings.dropout, settings.base_seed)
        return Scored(entr(logits.cpu().double().softmax(-1).mean(1)).sum(-1).numpy(), predictions)

    return score


_HELP = "How unsure the model is, over many passes with dropout on."
PROXIES.add(Proxy("mc-dropout", "MC-dropout entropy", _HELP, make_scorer, position=1, settings=("dropout", "passes")))
