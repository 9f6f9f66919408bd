"""Random labels (the baseline of Fan et al., arXiv 2310.12508): training the forget samples towards wrong classes."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from explorer.engine.methods.base import Batch, Method, Phase, Train, cross_entropy, register
from explorer.engine.methods.lazy_torch import F, torch

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


@lru_cache(8)
def _label_shifts(seed: int, class_count: int, split_size: int) -> np.ndarray:
    return np.random.RandomState([seed, 3]).randint(1, class_count, split_size)


def wrong_label_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the cross-entropy against a wrong label, which is drawn once for each sample and seed."""
    samples, class_count = batch.samples, logits.shape[1]
    shifts = _label_shifts(batch.context.spec.seed, class_count, len(samples.targets))
    wrong_labels = (samples.labels + shifts[samples.ids]) % class_count
    return F.cross_entropy(logits, samples.upload(wrong_labels), reduction="sum")


@register
class RandomLabels(Method):
    name, label, position = "relabel", "Random labels", 3
    help = "Trains forget samples towards wrong labels, and retain samples as usual."
    seeded = True

    def phases(self, settings: Settings) -> list[Phase]:
        return [Train(wrong_label_loss, cross_entropy, settings.retain_weight)]
