"""The model that every run of a comparison starts from. Whatever is measured on it is measured once."""

from explorer.engine.evaluator import Evaluator, SingleStepEvaluator, predict
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.displacement import Displacement
from explorer.engine.models.teacher import MakeUntrained, Teacher
from explorer.engine.predictions import Predictions, SplitPredictions
from explorer.records.runs import OriginalEvaluation
from explorer.steps import Steps


class OriginalModel:
    def __init__(self, model: ModelAdapter, evaluator: Evaluator, make_untrained: MakeUntrained) -> None:
        self.model, splits = model, evaluator.splits
        # Without a test split, the trajectory and the final figures are of the same samples.
        self.evaluator = evaluator if splits.task.has_test_split else SingleStepEvaluator(evaluator)
        self.displacement = Displacement(model)
        self.teacher = Teacher(model, splits.forget[splits.requests[0]], evaluator, make_untrained)
        # Whoever has one of these two already may fill it in.
        self.evaluation: OriginalEvaluation | None = None
        self.forget_predictions: Predictions | None = None
        self._live: SplitPredictions | None = None

    def predict_forget_set(self) -> Steps[Predictions]:
        """The kernels are those of scoring, so that it makes no difference whether that pass has filled this in."""
        if self.forget_predictions is None:
            evaluator = self.evaluator
            self.forget_predictions = yield from predict(
                self.model, evaluator.splits.forget, evaluator.chunk_size, evaluator.precision, plain_kernels=True
            )
        return self.forget_predictions

    def evaluate(self) -> Steps[OriginalEvaluation]:
        if self.evaluation is None:
            evaluator = self.evaluator
            forget = yield from self.predict_forget_set()
            # So that its batches are the same whether this is stored or not.
            if not evaluator.splits.task.has_test_split:
                yield from self.live_predictions()
            retain = yield from evaluator.predict(self.model, evaluator.splits.retain_sample)
            predictions = yield from evaluator.with_test(self.model, SplitPredictions(forget, retain))
            summary = predictions.evaluation(len(evaluator.splits.classes), evaluator.splits.task)
            self.evaluation = OriginalEvaluation(evaluation=summary, predicted=forget.predicted.tolist())
        return self.evaluation

    def live_predictions(self) -> Steps[SplitPredictions]:
        """Return the predictions behind the first point of every trajectory."""
        if self._live is None:
            self._live = yield from self.evaluator.live(self.model)
        return self._live
