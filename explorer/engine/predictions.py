"""What a model makes of samples, and the metrics that follow from that alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.pieces.metric import Metric, run_metrics
from explorer.pieces.task_kinds import TaskKind
from explorer.records.runs import Evaluation


@dataclass(frozen=True)
class Predictions:
    """What a model makes of some samples, with a row for each."""

    labels: np.ndarray
    known: np.ndarray  # how well, from 0 to 1: for a classifier, whether it is right
    predicted: np.ndarray  # a language model has no classes to predict, and repeats the labels
    losses: np.ndarray  # the mean over a sample's targets
    margins: np.ndarray  # below 0 it is lost: for a classifier, the true class's logit less the best other one
    # No columns unless they were asked for: the inputs of a classifier's head or, for each token of an answer, its log
    # probability and whether it is the likeliest. Those two rows end in NaN.
    features: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Predictions":
        return Predictions(*(values[rows] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def percent_known(self) -> float:
        return 100 * float(self.known.mean())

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


@dataclass
class PredictionsBySplit:
    """What a metric gets if it needs nothing else. A split that is not there, or was not predicted, has no rows."""

    forget_train: Predictions
    retain_train: Predictions
    forget_test: Predictions
    retain_test: Predictions

    @property
    def test(self) -> Predictions:
        return Predictions.joined([self.forget_test, self.retain_test])

    @property
    def finite(self) -> bool:
        splits = self.forget_train, self.retain_train, self.forget_test, self.retain_test
        return all(np.isfinite(predictions.losses.sum()) for predictions in splits)

    def figures(self, metrics: Iterable[Metric]) -> dict[str, Any]:
        return {metric.name: metric.measure(self) for metric in metrics}

    def evaluation(self, class_count: int, task: TaskKind) -> Evaluation:
        """Forgotten samples have no test split, so `predicted` then counts the samples themselves."""
        test = self.test
        totals, known = (np.bincount(test.labels, weights, class_count) for weights in (None, test.known))
        forgotten = self.forget_test if len(self.forget_test.labels) else self.forget_train
        return Evaluation(
            **self.figures(run_metrics(task)),
            test_acc=test.percent_known,
            per_class=[100 * hits / total if total else None for hits, total in zip(known, totals, strict=True)],
            predicted=np.bincount(forgotten.predicted, minlength=class_count).tolist(),
        )
