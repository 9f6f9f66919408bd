"""Looking at a model without changing it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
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


def _judged(samples: Samples, outputs: Sequence[tuple[Tensor, Tensor]]) -> Predictions:
    logits, features = (torch.cat(each).cpu() for each in zip(*outputs, strict=True))
    logits = logits.double()  # in float32 the loss of every confident sample rounds to 0, and they would tie
    labels = torch.from_numpy(samples.labels)
    losses = F.cross_entropy(logits, labels, reduction="none")
    margins = logits.gather(1, labels[:, None])[:, 0] - logits.scatter(1, labels[:, None], -torch.inf).amax(1)
    return Predictions(
        samples.labels, *(each.numpy() for each in (logits.argmax(1), losses, margins, features.float()))
    )


def predict_each(
    model: nn.Module, parts: Sequence[Samples], chunk: int, precision: str, features: bool = False
) -> Task[list[Predictions]]:
    """No chunk mixes parts, so a part's figures do not depend on what is evaluated beside it."""
    own, heads = threading.local(), len(layers.heads(model))

    def through(batch: Samples) -> tuple[Tensor, Tensor]:
        own.seen = []
        with torch.no_grad(), devices.autocast(batch.device, precision):
            logits = model(batch.tensors()[0])
        return logits, torch.cat([each.flatten(1)[:, : None if features else 0] for each in own.seen[-heads:]], 1)

    layers.set_mode(model, update_statistics=False)
    batches, outputs = [batch for part in parts for batch in part.batches(chunk)], list[tuple[Tensor, Tensor]]()
    while len(outputs) < len(batches):
        with layers.before_heads(model, lambda seen: own.seen.append(seen)):
            outputs += devices.some_of(through, batches[len(outputs) :])
        yield Progress("measure", (len(outputs) - 1) / len(batches))
    ordered = iter(outputs)
    return [_judged(part, [next(ordered) for _ in range(0, len(part), chunk)]) for part in parts]


def predict(
    model: nn.Module, samples: Samples, chunk: int, precision: str, features: bool = False
) -> Task[Predictions]:
    return (yield from predict_each(model, [samples], chunk, precision, features))[0]
