"""Relearning: how much of the forget set a short, ordinary training brings back."""

import numpy as np

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import Column, register_metric
from explorer.steps import Steps

SHOTS = 5  # forget samples for each forgotten class, or in all where samples or facts are forgotten


def few_shots(examined: Examined) -> np.ndarray:
    """Return the rows that few-shot relearning sees. They are never more than half of the forget set."""
    splits = examined.setup.splits
    classes = len(splits.forget_set.classes) if splits.task.has_test_split else 0
    return splits.forget.stratified(min(SHOTS * max(1, classes), len(splits.forget) // 2)).ids


def relearn(examined: Examined, few_shot: bool) -> Steps[float]:
    """Return how well a briefly trained copy knows the forget samples that it did not see."""
    splits, shots = examined.setup.splits, few_shots(examined)
    steps, batch_size = examined.setup.task.kind.relearning
    rows = np.resize(splits.retain.stratified(steps * batch_size).ids, steps * batch_size)
    model = yield from examined.trained_briefly(np.concatenate([rows, np.tile(shots, steps * few_shot)]), steps)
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
    """How much of the forget set is known after a short fine-tune that sees none of it. What the retrained model does
    not get back was still there.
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
    facts={
        "relearn.samples": lambda examined: len(few_shots(examined)),
        "relearn.steps": lambda examined: examined.setup.task.kind.relearning[0],
    },
)
def from_a_few_samples(examined: Examined) -> Steps[float]:
    """The same with a few forget samples among the retain ones."""
    return relearn(examined, few_shot=True)
