"""What a model makes of samples, and the metrics that follow from that alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.pieces.metric import Metric, run_metrics
from explorer.records.runs import Evaluation


@dataclass(frozen=True)
class Predictions:
    """What a model makes of some samples, with a row for each."""

    labels: np.ndarray
    known: np.ndarray  # how well, from 0 to 1: for a classifier, whether it is right
    predicted: np.ndarray
    losses: np.ndarray
    margins: np.ndarray  # the true class's logit less the best other one
    features: np.ndarray  # the inputs of the head; no columns unless they were asked for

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

    def evaluation(self, class_count: int) -> Evaluation:
        """Forgotten samples have no test split, so `predicted` then counts the samples themselves."""
        test = self.test
        totals, known = (np.bincount(test.labels, weights, class_count) for weights in (None, test.known))
        forgotten = self.forget_test if len(self.forget_test.labels) else self.forget_train
        return Evaluation(
            **self.figures(run_metrics()),
            test_acc=test.percent_known,
            per_class=[100 * hits / total if total else None for hits, total in zip(known, totals, strict=True)],
            predicted=np.bincount(forgotten.predicted, minlength=class_count).tolist(),
        )
