"""The MC-dropout proxy: the entropy of the mean softmax over many passes with dropout before the head."""

from collections.abc import Iterable

import torch
from torch import Tensor

from explorer.engine.models.adapter import ModelAdapter, make_dropout
from explorer.engine.proxies.scorer import Scored, Scorer
from explorer.engine.samples import Samples
from explorer.spec.settings import Settings


def make_mc_dropout_scorer(model: ModelAdapter, _forget: Samples, settings: Settings) -> Scorer:
    """Each sample has its own stream of masks. Since dropout sits before the head, the trunk usually runs once."""
    heads = model.heads

    def apply_heads(features: Iterable[Tensor]) -> Tensor:
        return torch.stack([head(each) for head, each in zip(heads, features, strict=True)]).mean(0)

    def once_per_pass(row: Tensor) -> Tensor:
        return row.expand(settings.passes, *row.shape)

    @torch.no_grad()
    def score(batch: Samples) -> Scored:
        inputs = batch.inputs()
        logits, features = model.logits_and_features(inputs)
        dropouts = [make_dropout(settings.dropout, settings.base_seed, sample) for sample in batch.ids.tolist()]
        if torch.equal(apply_heads(features), logits):
            passes = [
                apply_heads(dropout(once_per_pass(each[row])) for each in features)
                for row, dropout in enumerate(dropouts)
            ]
        else:  # the model does more after its head, so every pass must go through all of it
            passes = [model(once_per_pass(image), dropout) for image, dropout in zip(inputs, dropouts, strict=True)]
        mean_probabilities = torch.stack(passes).cpu().double().softmax(-1).mean(1)
        return Scored(torch.special.entr(mean_probabilities).sum(-1).numpy(), logits)

    return score
