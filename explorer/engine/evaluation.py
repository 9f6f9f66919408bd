"""Looking at a model without changing it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from explorer.engine import devices, layers
from explorer.engine.inputs import Samples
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


def predict(
    model: nn.Module, samples: Samples, chunk: int, precision: str, features: bool = False
) -> Task[Predictions]:
    layers.set_mode(model, update_statistics=False)
    outputs, seen = [], []
    for index, batch in enumerate(samples.batches(chunk)):
        with torch.no_grad(), devices.autocast(samples.device, precision):
            logits, before_head = layers.logits_and_features(model, batch.tensors()[0])
        outputs.append(logits)
        seen.append(torch.cat([each.flatten(1)[:, : None if features else 0] for each in before_head], 1))
        yield Progress("measure", index * chunk / len(samples))
    # In float32 the loss of every confident sample rounds to 0, and they would tie.
    logits = torch.cat(outputs).cpu().double()
    labels = torch.from_numpy(samples.labels)
    losses = F.cross_entropy(logits, labels, reduction="none")
    margins = logits.gather(1, labels[:, None])[:, 0] - logits.scatter(1, labels[:, None], -torch.inf).amax(1)
    found = logits.argmax(1), losses, margins, torch.cat(seen).cpu().float()
    return Predictions(samples.labels, *(each.numpy() for each in found))
