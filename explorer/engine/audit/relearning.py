"""Relearning: how much of the forget set a short, ordinary training brings back."""

from dataclasses import replace

import numpy as np

from explorer.data import sampling
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.finetune import fine_tune
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup
from explorer.engine.splits import Splits
from explorer.spec.recipes import Recipe
from explorer.steps import Steps

STEPS, BATCH_SIZE = 30, 32
SHOTS = 5  # forget samples for each forgotten class, or in all where samples are forgotten


def few_shots(splits: Splits) -> Samples:
    """Return the forget samples that few-shot relearning sees. They are never more than half of the forget set."""
    count = min(SHOTS * max(1, len(splits.forget_set.classes)), len(splits.forget) // 2)
    return splits.forget[sampling.stratified(splits.forget.labels, count)]


def relearn(setup: Setup, model: ModelAdapter, recipe: Recipe, few_shot: bool) -> Steps[float]:
    """Train a copy at a tenth of the recipe's rate, and return its accuracy on forget samples that it did not see."""
    model, splits = model.copy(), setup.splits
    shots = few_shots(splits).ids
    rows = np.resize(splits.retain.stratified(STEPS * BATCH_SIZE).ids, STEPS * BATCH_SIZE)
    if few_shot:
        rows = np.concatenate([rows, np.tile(shots, STEPS)])
    short = Recipe(
        recipe.size, epochs=1, lr=recipe.lr / 10, batch_size=len(rows) // STEPS, one_cycle=False, flips=False
    )
    yield from fine_tune(model, replace(splits.retain, ids=rows).on(splits.device), short, 0, setup.evaluator.precision)
    unseen = splits.forget_test or splits.forget[~np.isin(splits.forget.ids, shots)]
    return (yield from setup.evaluator.predict(model, unseen)).accuracy
