"""Looking at a model without changing it."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine import layers, smallmaps
from explorer.engine.inputs import Samples
from explorer.engine.precision import autocast
from explorer.tasks import Progress, Task


@dataclass(frozen=True)
class Predictions:
    labels: np.ndarray
    predicted: np.ndarray
    losses: np.ndarray
    margins: np.ndarray  # the true class's logit less the best other one
    features: np.ndarray  # no columns unless asked for

    def __getitem__(self, which: np.ndarray) -> "Predictions":
        return Predictions(*(values[which] for values in vars(self).values()))

    @property
    def accuracy(self) -> float:
        return 100 * float(np.mean(self.predicted == self.labels))

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def judged(samples: Samples, logits: Sequence[Tensor], features: Sequence[Tensor] = ()) -> Predictions:
    """From the outputs of the samples' chunks."""
    scores = torch.cat([*logits]).cpu().double()  # in float32 every confident sample's loss rounds to 0, and they tie
    labels = torch.from_numpy(samples.labels)
    losses = F.cross_entropy(scores, labels, reduction="none")
    margins = scores.gather(1, labels[:, None])[:, 0] - scores.scatter(1, labels[:, None], -torch.inf).amax(1)
    seen = torch.cat([*features]).cpu().float() if features else torch.empty(len(samples), 0)
    return Predictions(samples.labels, *(each.numpy() for each in (scores.argmax(1), losses, margins, seen)))


def predict(
    model: nn.Module, samples: Samples, chunk: int, precision: str, features: bool = False, scoring: bool = False
) -> Task[Predictions]:
    """If `scoring`, an order may follow from the losses, so they are computed as a step would compute them."""
    layers.set_mode(model, update_statistics=False)
    shortcut = nullcontext if scoring else smallmaps.shortcut(model, samples.device, precision)
    logits, seen = [], []
    for index, batch in enumerate(samples.batches(chunk)):
        with torch.no_grad(), autocast(batch.device, precision), shortcut():
            output, before_heads = layers.logits_and_features(model, batch.tensors()[0])
        logits.append(output)
        seen += [torch.cat([each.flatten(1) for each in before_heads], 1)] if features else []
        yield Progress("measure", index * chunk / len(samples))
    return judged(samples, logits, seen)
