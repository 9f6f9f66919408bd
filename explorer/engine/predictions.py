"""From logits to losses, margins and accuracies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.records.runs import Evaluation


@dataclass(frozen=True)
class Predictions:
    """What a model makes of some samples, with a row for each."""

    labels: np.ndarray
    predicted: np.ndarray
    losses: np.ndarray
    margins: np.ndarray  # the true class's logit less the best other one
    features: np.ndarray  # the inputs of the head; no columns unless they were asked for

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        return Predictions(*(values[rows] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def accuracy(self) -> float:
        return 100 * float(np.mean(self.predicted == self.labels))

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


@dataclass(frozen=True)
class SplitPredictions:
    """The predictions on the forget side of a split, and on its retain side."""

    forget: Predictions
    retain: Predictions

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.forget.losses.sum() + self.retain.losses.sum()))


def predictions_from_logits(logits: Tensor, labels: np.ndarray, features: Tensor | None = None) -> Predictions:
    """Compute in float64 on the host. In float32 every confident sample's loss would round to 0, and they would tie."""
    logits, targets = logits.cpu().double(), torch.from_numpy(labels)
    true_logits = logits.gather(1, targets[:, None])[:, 0]
    best_other_logits = logits.scatter(1, targets[:, None], -torch.inf).amax(1)
    return Predictions(
        labels=labels,
        predicted=logits.argmax(1).numpy(),
        losses=F.cross_entropy(logits, targets, reduction="none").numpy(),
        margins=(true_logits - best_other_logits).numpy(),
        features=np.empty((len(labels), 0)) if features is None else features.cpu().float().numpy(),
    )


def summarize(train: SplitPredictions, test: SplitPredictions, class_count: int) -> Evaluation:
    """Return the accuracies. Forgotten samples have no test images, so `predicted` then counts the samples."""
    has_forget_test = len(test.forget.labels) > 0
    labels = np.concatenate([test.forget.labels, test.retain.labels])
    correct = np.concatenate([test.forget.predicted, test.retain.predicted]) == labels
    totals = np.bincount(labels, minlength=class_count)
    hits = np.bincount(labels[correct], minlength=class_count)
    forgotten = test.forget if has_forget_test else train.forget
    return Evaluation(
        forget_train_acc=train.forget.accuracy,
        retain_train_acc=train.retain.accuracy,
        forget_test_acc=test.forget.accuracy if has_forget_test else None,
        retain_test_acc=test.retain.accuracy,
        test_acc=100 * correct.mean(),
        per_class=[100 * hit / total if total else None for hit, total in zip(hits, totals, strict=True)],
        predicted=np.bincount(forgotten.predicted, minlength=class_count).tolist(),
    )
