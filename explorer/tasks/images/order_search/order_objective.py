"""What the search for an order lowers or raises, at equal forgetting. It sees training samples only."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from explorer.engine.models.adapter import ModelAdapter, Outputs
from explorer.engine.predictions import Predictions
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup
from explorer.engine.trainer import Objective, Term
from explorer.steps import Steps
from explorer.tasks.images.order_search.ascent_path import AscentPath, Vector, add

RETAIN_SAMPLES = 1024
SMOOTHING = 0.2  # the width of the sigmoid, as a share of the original model's mean absolute margin


@dataclass(frozen=True)
class SmoothError:
    """The share of some samples that are wrong, with a sigmoid of each margin in the place of a step."""

    samples: Samples
    width: float

    def of(self, predictions: Predictions) -> float:
        return float(expit(-predictions.margins / self.width).mean())

    def _summed(self, outputs: Outputs, _samples: Samples) -> Tensor:
        logits, labels = outputs.logits, outputs.targets
        own, others = logits.gather(1, labels[:, None])[:, 0], logits.scatter(1, labels[:, None], -math.inf)
        return torch.sigmoid((others.amax(1) - own) / self.width).sum()

    def gradient(self, path: AscentPath, weights: Vector, chunk_size: int) -> Steps[Vector]:
        total = path.start.velocity
        for batch in self.samples.batches(chunk_size):
            term = Term(batch, self._summed, len(batch) / len(self.samples))
            total = add(total, (yield from path.gradient(weights, Objective([term], 0, (0,)))))
        return total


@dataclass(frozen=True)
class OrderObjective:
    setup: Setup
    retain: SmoothError
    forget: SmoothError
    original_retain_error: float

    def retain_error(self, model: ModelAdapter) -> Steps[float]:
        return self.retain.of((yield from self.setup.evaluator.predict(model, self.retain.samples)))

    def gradient(self, path: AscentPath, exchange_rate: float, weights: Vector) -> Steps[Vector]:
        """Return the gradient of the retain error, less what the same change in forgetting costs by the rate alone."""
        chunk_size = max(path.spec.batch_size, self.setup.evaluator.chunk_size // 4)
        of_retain = yield from self.retain.gradient(path, weights, chunk_size)
        return add(of_retain, (yield from self.forget.gradient(path, weights, chunk_size)), -exchange_rate)


def make_objective(setup: Setup) -> Steps[OrderObjective]:
    def smooth_error(samples: Samples, original: Predictions) -> SmoothError:
        return SmoothError(samples, SMOOTHING * float(np.abs(original.margins).mean()) or 1)

    samples = setup.splits.unreported_retain.stratified(RETAIN_SAMPLES).on(setup.splits.device)
    on_retain = yield from setup.evaluator.predict(setup.original.model, samples)
    on_forget = yield from setup.original.predict_forget_set()
    retain = smooth_error(samples, on_retain)
    return OrderObjective(setup, retain, smooth_error(setup.splits.forget, on_forget), retain.of(on_retain))
