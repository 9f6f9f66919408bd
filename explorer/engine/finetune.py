"""Fine-tuning a base model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from explorer.engine import devices, layers
from explorer.engine.inputs import Samples
from explorer.engine.precision import autocast
from explorer.errors import UserError
from explorer.spec.recipes import Recipe
from explorer.tasks import Progress, Task

DROPOUT = 0.5


@dataclass(frozen=True)
class Checkpoint:
    """All that an interrupted fine-tune needs to go on as if it had not been."""

    epochs_done: int
    model: dict[str, Any]
    optimizer: dict[str, Any]


def _one_cycle(fraction: float, warm_up: float = 0.25) -> float:
    if fraction < warm_up:
        return fraction / warm_up
    return (1 + math.cos(math.pi * (fraction - warm_up) / (1 - warm_up))) / 2


def fine_tune(
    model: nn.Module, train: Samples, recipe: Recipe, seed: int, precision: str, resume: Checkpoint | None = None
) -> Task[None]:
    """Train `model` in place, yielding a checkpoint between epochs."""
    optimizer = torch.optim.Adam(model.parameters(), recipe.lr, fused=True)
    if resume:
        model.load_state_dict(resume.model)
        optimizer.load_state_dict(resume.optimizer)
    layers.set_mode(model, update_statistics=True)
    for epoch in range(resume.epochs_done if resume else 0, recipe.epochs):
        stream = np.random.default_rng([seed, epoch])
        # Batches of equal size: a last one of a single image would break BatchNorm.
        batches = np.array_split(stream.permutation(len(train)), math.ceil(len(train) / recipe.batch_size))
        for index, rows in enumerate(batches):
            fraction = (epoch + (index + 0.5) / len(batches)) / recipe.epochs
            optimizer.param_groups[0]["lr"] = recipe.lr * (_one_cycle(fraction) if recipe.one_cycle else 1)
            x, y = train[rows].tensors()
            if recipe.flips:
                flip = devices.upload(stream.random(len(rows)) < 0.5, x.device).view(-1, 1, 1, 1)
                x = torch.where(flip, x.flip(3), x).contiguous(memory_format=devices.layout(x.device))
            with autocast(train.device, precision):
                loss = F.cross_entropy(layers.forward(model, x, layers.dropout(DROPOUT, seed, epoch, index, 1)), y)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield Progress("fine-tune", fraction)
        if not loss.isfinite():
            raise UserError("Fine-tuning diverged. Try another recipe or base seed, or bring trained weights.")
        if epoch + 1 < recipe.epochs:
            yield Checkpoint(epoch + 1, model.state_dict(), optimizer.state_dict())
    model.eval()
