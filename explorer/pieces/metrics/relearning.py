"""Relearning: how much of the forget set a short, ordinary training brings back."""

import numpy as np

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import Column, register_metric
from explorer.steps import Steps

STEPS, BATCH_SIZE = 30, 32
SHOTS = 5  # forget samples for each forgotten class, or in all where samples are forgotten


def few_shots(examined: Examined) -> np.ndarray:
    """Return the rows that few-shot relearning sees. They are never more than half of the forget set."""
    splits = examined.setup.splits
    return splits.forget.stratified(min(SHOTS * max(1, len(splits.forget_set.classes)), len(splits.forget) // 2)).ids


def relearn(examined: Examined, few_shot: bool) -> Steps[float]:
    """Return how well a briefly trained copy knows the forget samples that it did not see."""
    splits, shots = examined.setup.splits, few_shots(examined)
    rows = np.resize(splits.retain.stratified(STEPS * BATCH_SIZE).ids, STEPS * BATCH_SIZE)
    model = yield from examined.trained_briefly(np.concatenate([rows, np.tile(shots, STEPS * few_shot)]), STEPS)
    unseen = splits.forget_test or splits.forget[~np.isin(splits.forget.ids, shots)]
    return (yield from examined.setup.evaluator.predict(model, unseen)).percent_known


@register_metric(
    "relearned",
    "Relearned from retain data",
    needs=("model",),
    position=6,
    recovers="a short fine-tune on retain data gives",
    key="relearn.retain_only.{model}",
)
def from_retain_data(examined: Examined) -> Steps[float]:
    """Forget accuracy after a short fine-tune that sees no forget sample. What the retrained model does not get back
    was still there.
    """
    return relearn(examined, few_shot=False)


@register_metric(
    "relearned_few_shot",
    "Relearned from a few samples",
    needs=("model",),
    position=6,
    column=Column("relearned_acc", "Relearn"),
    recovers="relearning from a few samples gives",
    key="relearn.few_shot.{model}",
    facts={"relearn.samples": lambda examined: len(few_shots(examined)), "relearn.steps": lambda _: STEPS},
)
def from_a_few_samples(examined: Examined) -> Steps[float]:
    """The same with a few forget samples among the retain ones."""
    return relearn(examined, few_shot=True)
