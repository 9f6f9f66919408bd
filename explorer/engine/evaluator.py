"""Passes over samples that change no model. They go in chunks, and can be paused or cancelled between two."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions, PredictionsBySplit, SplitPredictions
from explorer.engine.runtime.precision import autocast
from explorer.engine.samples import Samples
from explorer.engine.splits import Splits
from explorer.errors import is_out_of_memory
from explorer.pieces.metric import HELD_OUT, Figures, metrics_on
from explorer.records.runs import Evaluation
from explorer.steps import Steps, Work

T = TypeVar("T")


def map_chunks(function: Callable[[Samples], T], samples: Samples, chunk_size: int, cost: float = 1) -> Steps[list[T]]:
    """Apply a function to consecutive chunks of the samples, halving them if memory runs out.

    `cost` is the function's work for one sample, in forward passes.
    """
    results, start = [], 0
    while start < len(samples):
        chunk = samples[start : start + chunk_size]
        try:
            results.append(function(chunk))
        except RuntimeError as error:
            if len(chunk) == 1 or not is_out_of_memory(error):
                raise
            chunk_size = len(chunk) // 2
            continue
        start += len(chunk)
        yield Work(cost * len(chunk))
    return results


def predict(
    model: ModelAdapter,
    samples: Samples,
    chunk_size: int,
    precision: str,
    features: bool = False,
    plain_kernels: bool = False,
) -> Steps[Predictions]:
    def predict_chunk(chunk: Samples) -> Predictions:
        with autocast(chunk.device, precision):
            return model.predict(chunk, features, plain_kernels)

    model.set_mode(update_statistics=False)
    return Predictions.joined((yield from map_chunks(predict_chunk, samples, chunk_size)))


class Evaluator:
    """Measures any model on the splits of one forget set."""

    def __init__(self, splits: Splits, precision: str, chunk_size: int) -> None:
        self.splits, self.precision, self.chunk_size = splits, precision, chunk_size

    def predict(self, model: ModelAdapter, samples: Samples, features: bool = False) -> Steps[Predictions]:
        return predict(model, samples, self.chunk_size, self.precision, features)

    def kl_divergence(self, reference: ModelAdapter, model: ModelAdapter, samples: Samples) -> Steps[float]:
        """Return KL(reference ‖ model) as a mean over the samples' targets."""

        def log_probabilities(own: ModelAdapter, chunk: Samples) -> torch.Tensor:
            own.set_mode(update_statistics=False)
            with torch.no_grad(), autocast(chunk.device, self.precision):
                return own.forward([chunk])[0].logits.cpu().double().log_softmax(1)

        def of_chunk(chunk: Samples) -> float:
            target, own = log_probabilities(reference, chunk), log_probabilities(model, chunk)
            return (target.exp() * (target - own)).sum().item()

        size = max(1, self.chunk_size // 4)
        return sum((yield from map_chunks(of_chunk, samples, size, 2))) / float(samples.target_counts.sum())

    def on_train(self, model: ModelAdapter, samples: Samples, features: bool = False) -> Steps[SplitPredictions]:
        """Predict some training samples, and divide them into forget and retain."""
        predictions = yield from self.predict(model, samples, features)
        forgotten = np.isin(samples.ids, self.splits.forget.ids)
        return SplitPredictions(predictions[forgotten], predictions[~forgotten])

    def on_test(self, model: ModelAdapter, samples: Samples, features: bool = False) -> Steps[SplitPredictions]:
        """Predict some test samples, and divide them by whether their class is forgotten."""
        predictions = yield from self.predict(model, samples, features)
        forgotten = self.splits.forget_set.test(samples.labels)
        return SplitPredictions(predictions[forgotten], predictions[~forgotten])

    def live(self, model: ModelAdapter) -> Steps[SplitPredictions]:
        """Predict the small samples behind a trajectory."""
        test = yield from self.on_test(model, self.splits.live_test, features=True)
        if self.splits.forget_test:
            return test
        return SplitPredictions((yield from self.predict(model, self.splits.live_forget, features=True)), test.retain)

    def predict_all(self, model: ModelAdapter, features: bool = False) -> Steps[PredictionsBySplit]:
        """Predict the forget set with the retain sample, and the whole test split."""
        train = yield from self.on_train(model, self.splits.train, features)
        return (yield from self.with_test(model, train, features))

    def with_test(
        self, model: ModelAdapter, train: SplitPredictions, features: bool = False
    ) -> Steps[PredictionsBySplit]:
        test = SplitPredictions(train.retain[:0], train.retain)
        if self.splits.task.has_test_split:
            test = yield from self.on_test(model, self.splits.test, features)
        return PredictionsBySplit(train.forget, train.retain, test.forget, test.retain)

    def evaluate(self, model: ModelAdapter) -> Steps[Evaluation]:
        return (yield from self.predict_all(model)).evaluation(len(self.splits.classes), self.splits.task)

    def held_out(self, model: ModelAdapter) -> Steps[Figures]:
        """Evaluate on the test split alone or, where samples are forgotten, on those as well."""
        test = yield from self.on_test(model, self.splits.test)
        forget = test.retain[:0] if self.splits.forget_test else (yield from self.predict(model, self.splits.forget))
        predictions = PredictionsBySplit(forget, forget[:0], test.forget, test.retain)
        return Figures.model_validate(predictions.figures(metrics_on(HELD_OUT, self.splits.task))).held_out()


class SingleStepEvaluator(Evaluator):
    """Measures one model at one step, and so need predict no sample twice."""

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator.splits, evaluator.precision, evaluator.chunk_size)
        self._known: dict[int, tuple[np.ndarray, Predictions]] = {}  # rows and their predictions, by their split

    def predict(self, model: ModelAdapter, samples: Samples, features: bool = False) -> Steps[Predictions]:
        if (split := id(samples.targets)) not in self._known:
            self._known[split] = samples.ids, (yield from super().predict(model, samples, features=True))
        rows, known = self._known[split]
        if missing := samples[~np.isin(samples.ids, rows)]:
            further = yield from super().predict(model, missing, features=True)
            self._known[split] = rows, known = np.concatenate([rows, missing.ids]), Predictions.joined([known, further])
        by_row = np.argsort(rows)
        return known[by_row[np.searchsorted(rows, samples.ids, sorter=by_row)]]
