"""Ordinary training by a recipe: for original and retrained models, and for relearning."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from explorer import random_streams
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.samples import Samples
from explorer.engine.trainer import OPTIMIZERS, Objective, Term, Trainer
from explorer.errors import UserError
from explorer.pieces.phases import warm_up_then_decay
from explorer.spec.costs import STEP_COST
from explorer.spec.recipes import Recipe
from explorer.steps import Steps, Work, finish

DROPOUT = 0.5
WARM_UP = 0.25  # the share of a one-cycle schedule in which the learning rate rises
TIMED_BATCH, TIMED_ROUNDS = 16, 3


@dataclass(frozen=True)
class Checkpoint:
    """All that an interrupted fine-tune needs to go on as if it had not been."""

    epochs_done: int
    model: dict[str, Any]
    optimizer: dict[str, Any]


def one_cycle(fraction: float) -> float:
    """Return the share of the peak learning rate at a fraction of the training: a linear rise, then a cosine."""
    if fraction < WARM_UP:
        return fraction / WARM_UP
    return (1 + math.cos(math.pi * (fraction - WARM_UP) / (1 - WARM_UP))) / 2


def _epoch(
    model: ModelAdapter, train: Samples, recipe: Recipe, seed: int, epoch: int, optimizer: torch.optim.Optimizer
) -> Iterator[Objective]:
    """Yield each step's objective, having set the optimizer's learning rate for it."""
    stream = np.random.default_rng([seed, epoch])
    # The batches are of equal size, since a last one of a single sample would give no statistics.
    batches = np.array_split(stream.permutation(len(train)), math.ceil(len(train) / recipe.batch_size))
    for index, rows in enumerate(batches):
        fraction = (epoch + (index + 0.5) / len(batches)) / recipe.epochs_for(len(train))
        share = one_cycle(fraction) if recipe.one_cycle else 1
        if recipe.warms_up:
            share = warm_up_then_decay(recipe.epochs, epoch + index / len(batches))
        optimizer.param_groups[0]["lr"] = recipe.lr * share
        batch = model.augmented(train[rows], stream) if recipe.flips else train[rows]
        yield Objective([Term(batch)], DROPOUT, (seed, epoch, index, random_streams.TRAINING_DROPOUT))


def fine_tune(
    model: ModelAdapter, train: Samples, recipe: Recipe, seed: int, precision: str, resume: Checkpoint | None = None
) -> Steps[None]:
    """Train `model` in place, yielding a checkpoint between epochs."""
    decay = {"weight_decay": recipe.weight_decay, "decoupled_weight_decay": True} if recipe.weight_decay else {}
    optimizer = OPTIMIZERS["adam"](model.module.parameters(), recipe.lr, **decay)
    trainer = Trainer(model, precision, model.has_statistics, micro_batch_size=model.most_in_a_pass(train))
    epochs = recipe.epochs_for(len(train))
    if resume:
        model.load_weights(resume.model)
        optimizer.load_state_dict(resume.optimizer)
        yield Work(STEP_COST * resume.epochs_done * len(train))
    for epoch in range(resume.epochs_done if resume else 0, epochs):
        yield from trainer.fit(optimizer, _epoch(model, train, recipe, seed, epoch, optimizer))
        if not trainer.batch_loss.isfinite():
            raise UserError("Fine-tuning diverged. Try another recipe or base seed, or bring trained weights.")
        if epoch + 1 < epochs:
            yield Checkpoint(epoch + 1, model.weights(), optimizer.state_dict())
    model.set_mode(update_statistics=False)


def time_steps(model: ModelAdapter, train: Samples, precisions: list[str]) -> Steps[dict[str, float]]:
    """Return the least seconds that a step of a copy of the model takes in each precision. They take turns."""
    copy, seconds = model.copy(), dict.fromkeys(precisions, math.inf)
    optimizer = OPTIMIZERS["sgd"](copy.parameters, 0.0)
    objective = Objective([Term(train[:TIMED_BATCH])], 0, ())
    for precision in precisions * TIMED_ROUNDS:
        began = time.perf_counter()
        finish(Trainer(copy, precision, copy.has_statistics).fit(optimizer, [objective]))
        seconds[precision] = min(seconds[precision], time.perf_counter() - began)
        yield Work(0)
    return seconds
