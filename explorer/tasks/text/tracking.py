"""Tracking single answers through a run: each token's probability, and now and then what the model really writes."""

from functools import cached_property

import numpy as np

from explorer.engine.evaluator import Evaluator
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions, SplitPredictions
from explorer.engine.setup import Setup
from explorer.records.trajectories import Snapshot, TrackedAnswers, TrackedSamples
from explorer.steps import Steps
from explorer.tasks.text import answering
from explorer.tasks.text.tokenizing import as_text

RETAIN_ANSWERS = 4
SPARE_TOKENS = 10  # that an answer on the wall may have beyond the longest true one


def _percent(log_probabilities: np.ndarray) -> list[int]:
    return np.nan_to_num(100 * np.exp(log_probabilities)).round().astype(int).tolist()


class AnswerTracker:
    most_close_looks = 2  # half-way, and at the end
    first_snapshot: Snapshot

    def __init__(self, setup: Setup, limit: int | None = None, generates: bool = True) -> None:
        self.setup, self.generates, splits = setup, generates, setup.splits
        rows = [splits.forget.stratified(count).ids for count in (splits.limits.followed, limit) if count]
        self.tracked = np.flatnonzero(np.isin(splits.forget.ids, np.concatenate(rows)))
        self.retain = splits.live_test.stratified(RETAIN_ANSWERS)
        self.samples = as_text(splits.forget[self.tracked] + self.retain)
        self.original: Predictions | None = None

    @cached_property
    def token_lengths(self) -> list[list[int]]:
        pairs = zip(self.samples.encoded, self.samples.questions, strict=True)
        return [self.samples.corpus.prompter.token_lengths(encoded, example.answer) for encoded, example in pairs]

    def generate(self, evaluator: Evaluator, model: ModelAdapter) -> Steps[list[str]]:
        return answering.generate(evaluator, model, self.samples, int(self.samples.target_counts.max()) + SPARE_TOKENS)

    def observe(
        self, evaluator: Evaluator, model: ModelAdapter, live: SplitPredictions, with_map: bool
    ) -> Steps[Snapshot]:
        predictions = yield from evaluator.predict(model, self.samples, features=True)
        is_token = np.arange(predictions.features.shape[2]) < self.samples.target_counts[:, None]
        generated = (yield from self.generate(evaluator, model)) if with_map and self.generates else []
        return Snapshot(
            run="",
            step=0,
            predicted=[],
            true_class_probability=_percent(-predictions.losses[: len(self.tracked)]),
            kept=[round(live.retain.percent_known)],
            projection=[],
            unit=0.0,
            spread=0.0,
            token_probabilities=_percent(predictions.features[:, 0][is_token]),
            gibberish=[
                answering.is_gibberish(text, example.answer)
                for text, example in zip(generated, self.samples.questions, strict=False)
            ],
            generated=generated,
        )

    def tracked_samples(self, run_id: str, final: Predictions | None = None) -> TrackedSamples:
        assert self.original
        forget = self.setup.splits.forget
        answers = TrackedAnswers(
            first=(100 * self.original.known).round(3).tolist(),
            last=(100 * final.known).round(3).tolist() if final else None,
            token_lengths=self.token_lengths,
        )
        return TrackedSamples(
            run=run_id,
            samples=forget.ids.tolist(),
            labels=forget.labels.tolist(),
            first=[],
            followed=self.tracked.tolist(),
            mapped=[],
            retain_samples=self.retain.ids.tolist(),
            retain_labels=self.retain.labels.tolist(),
            live_counts=[100],  # so that a snapshot's `kept` is a percentage
            answers=answers,
        )


def make_tracker(setup: Setup, limit: int | None = None, generates: bool = True) -> Steps[AnswerTracker]:
    tracker, original = AnswerTracker(setup, limit, generates), setup.original
    tracker.original = yield from original.predict_forget_set()
    live = yield from original.live_predictions()
    tracker.first_snapshot = yield from tracker.observe(original.evaluator, original.model, live, with_map=True)
    return tracker
