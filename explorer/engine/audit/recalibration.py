"""Taking BatchNorm's statistics anew from retain data. No weight changes, so what comes back was never forgotten."""

import math

import numpy as np
import torch

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime.precision import autocast
from explorer.engine.setup import Setup
from explorer.steps import Steps, Work

BATCH_SIZE = 64


def recalibrate(setup: Setup, model: ModelAdapter) -> Steps[ModelAdapter]:
    """Return a copy whose running statistics are plain averages over the retain sample."""
    model, retain = model.copy(), setup.splits.retain_sample
    for layer in model.batchnorm_layers:
        layer.reset_running_stats()
    model.set_mode(update_statistics=True)
    shuffled = np.random.RandomState(0).permutation(len(retain))
    with model.batchnorm_momentum(None):
        for rows in np.array_split(shuffled, math.ceil(len(shuffled) / BATCH_SIZE)):
            with torch.no_grad(), autocast(retain.device, setup.evaluator.precision):
                model(retain[rows].inputs())
            yield Work(len(rows))
    return model
