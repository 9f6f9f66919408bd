"""Tracking single samples through a run: what each is predicted as, and where its features lie on a map."""

import numpy as np

from explorer import sampling
from explorer.engine.evaluator import Evaluator
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions, SplitPredictions
from explorer.engine.setup import Setup
from explorer.records.trajectories import Snapshot, TrackedSamples
from explorer.steps import Steps

MAPPED_FORGET, MAPPED_RETAIN = 48, 72  # samples on the map
AXES = 6  # principal axes on which the map is stored


class SampleTracker:
    """The map's axes come from the original model alone, so all runs of a setup are in one space."""

    most_close_looks = 32

    def __init__(self, setup: Setup, limit: int | None = None) -> None:
        """Choose the samples. With `limit`, up to that many are tracked instead of the usual number."""
        self.setup, splits = setup, setup.splits
        labels = splits.forget.labels
        usual = sampling.stratified(labels, splits.limits.followed)
        # Positions in the forget set.
        self.tracked = np.union1d(usual, sampling.stratified(labels, limit)) if limit else usual
        self.mapped = np.sort(usual[sampling.stratified(labels[usual], MAPPED_FORGET)])
        self._live_retain = splits.live_test[~splits.forget_set.test(splits.live_test.labels)]
        self._mapped_retain_rows = sampling.stratified(self._live_retain.labels, MAPPED_RETAIN)
        self.mapped_retain = self._live_retain[self._mapped_retain_rows]

    def predict(self, evaluator: Evaluator, model: ModelAdapter) -> Steps[Predictions]:
        return evaluator.predict(model, self.setup.splits.forget[self.tracked], features=True)

    def observe(
        self, evaluator: Evaluator, model: ModelAdapter, live: SplitPredictions, with_map: bool
    ) -> Steps[Snapshot]:
        return self._snapshot((yield from self.predict(evaluator, model)), live, with_map)

    def fit_map(self, tracked: Predictions, live: SplitPredictions, original_classes: list[int]) -> None:
        """Take the principal axes of the original model's features."""
        features = self._mapped_features(tracked, live)
        self.centre = features.mean(0)
        axes = np.linalg.svd(features - self.centre, full_matrices=False)[2][:AXES]
        axes *= np.sign(axes[np.arange(len(axes)), abs(axes).argmax(1)])[:, None]
        self.axes = np.pad(axes, ((0, AXES - len(axes)), (0, 0)))
        self.first_snapshot = self._snapshot(tracked, live, with_map=True)
        self._original_classes = original_classes

    def project(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) @ self.axes.T

    def _mapped_features(self, tracked: Predictions, live: SplitPredictions) -> np.ndarray:
        forget = tracked.features[np.searchsorted(self.tracked, self.mapped)]
        return np.nan_to_num(np.concatenate([forget, live.retain.features[self._mapped_retain_rows]]).astype(float))

    def _count_by_class(self, labels: np.ndarray) -> list[int]:
        return np.bincount(labels, minlength=len(self.setup.splits.classes)).tolist()

    def _snapshot(self, tracked: Predictions, live: SplitPredictions, with_map: bool) -> Snapshot:
        """Return a snapshot that is still to be given its run and its step."""
        true_class_percent = np.nan_to_num(100 * np.exp(-tracked.losses)).round().astype(int).tolist()
        still_correct = self._count_by_class(live.retain.labels[live.retain.known])
        snapshot = Snapshot("", 0, tracked.predicted.tolist(), true_class_percent, still_correct, [], 0.0, 0.0)
        if not with_map:
            return snapshot
        features = self._mapped_features(tracked, live)
        projection = self.project(features)
        unit = float(abs(projection).max()) / 127 or 1.0  # so that each coordinate fits 8 bits
        spread = float(np.square(features - self.centre).sum())
        coordinates = (projection / unit).round().astype(int).ravel().tolist()
        return snapshot._replace(projection=coordinates, unit=unit, spread=spread)

    def tracked_samples(self, run_id: str, final: Predictions | None = None) -> TrackedSamples:
        forget = self.setup.splits.forget
        return TrackedSamples(
            run=run_id,
            samples=forget.ids.tolist(),
            labels=forget.labels.tolist(),
            first=self._original_classes,
            last=final.predicted.tolist() if final else None,
            followed=self.tracked.tolist(),
            mapped=self.mapped.tolist(),
            retain_samples=self.mapped_retain.ids.tolist(),
            retain_labels=self.mapped_retain.labels.tolist(),
            live_counts=self._count_by_class(self._live_retain.labels),
        )


def make_tracker(setup: Setup, limit: int | None = None) -> Steps[SampleTracker]:
    tracker = SampleTracker(setup, limit)
    original = yield from setup.original.evaluate()
    live = yield from setup.original.live_predictions()
    tracker.fit_map((yield from tracker.predict(setup.evaluator, setup.original.model)), live, original.predicted)
    return tracker
