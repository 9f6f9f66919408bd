"""Following single samples through a run: what each is called, and where its features lie. It changes no result."""

import numpy as np
from torch import nn

from explorer.data import sampling
from explorer.engine.evaluation import Predictions, predict
from explorer.engine.problem import Pair, Problem
from explorer.records import Snapshot, TrackedSamples
from explorer.tasks import Task, progress_span

# Together these keep a run's recording under 100 kB.
MOST_FRAMES, MOST_MAPS = 128, 32
MAPPED, BYSTANDERS, AXES = 48, 72, 6


def thinned(steps: set[int], most: int) -> set[int]:
    """At most so many of the steps, evenly spread, the last among them."""
    ordered = sorted(steps)
    return {ordered[-(-len(ordered) * (index + 1) // most) - 1] for index in range(most)} if ordered else set()


class Watch:
    """Its map's axes come from the base alone, so all runs of a problem are in one space."""

    def __init__(self, problem: Problem, most: int | None = None) -> None:
        self.problem, labels = problem, problem.forget.labels
        usual = sampling.stratified(labels, problem.caps.followed)
        self.followed = np.union1d(usual, sampling.stratified(labels, most)) if most else np.sort(usual)
        self.mapped = np.sort(usual[sampling.stratified(labels[usual], MAPPED)])
        self.samples = problem.forget[self.followed]
        retained = problem.live_test[~problem.forget_set.test(problem.live_test.labels)]
        self._standing_by = sampling.stratified(retained.labels, BYSTANDERS)
        self.bystanders = retained[self._standing_by]

    def _features(self, seen: Predictions, live: Pair) -> np.ndarray:
        own = seen.features[np.searchsorted(self.followed, self.mapped)]
        return np.nan_to_num(np.concatenate([own, live.retain.features[self._standing_by]]).astype(float))

    def see(self, model: nn.Module) -> Task[Predictions]:
        return predict(model, self.samples, self.problem.footprint.chunk, self.problem.precision, features=True)

    def begin(self) -> Task["Watch"]:
        original, live = (yield from self.problem.original()), (yield from self.problem.opening())
        seen = yield from progress_span(self.see(self.problem.model), "measure", 1, 1)
        features = self._features(seen, live)
        self.centre = features.mean(0)
        axes = np.linalg.svd(features - self.centre, full_matrices=False)[2][:AXES]
        axes *= np.sign(axes[np.arange(len(axes)), abs(axes).argmax(1)])[:, None]
        self.axes = np.pad(axes, ((0, AXES - len(axes)), (0, 0)))
        self.opening = self.frame("", 0, seen, live, mapped=True)
        self.cast = TrackedSamples(
            run="",
            samples=self.problem.forget.ids.tolist(),
            labels=self.problem.forget.labels.tolist(),
            first=original.called,
            followed=self.followed.tolist(),
            mapped=self.mapped.tolist(),
            bystanders=self.bystanders.ids.tolist(),
            bystander_labels=self.bystanders.labels.tolist(),
            live_counts=self._by_class(live.retain.labels),
        )
        return self

    def _by_class(self, labels: np.ndarray) -> list[int]:
        return np.bincount(labels, minlength=len(self.problem.classes)).tolist()

    def place(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) @ self.axes.T

    def frame(self, run: str, step: int, seen: Predictions, live: Pair, mapped: bool) -> Snapshot:
        belief = np.nan_to_num(100 * np.exp(-seen.losses)).round().astype(int).tolist()
        kept = self._by_class(live.retain.labels[live.retain.predicted == live.retain.labels])
        frame = Snapshot(run, step, seen.predicted.tolist(), belief, kept, [], 0.0, 0.0)
        if not mapped:
            return frame
        places = self.place(features := self._features(seen, live))
        unit = float(abs(places).max()) / 127 or 1.0
        spread = float(np.square(features - self.centre).sum())
        return frame._replace(places=(places / unit).round().astype(int).ravel().tolist(), unit=unit, spread=spread)

    def cast_of(self, run: str, final: Predictions | None = None) -> TrackedSamples:
        return self.cast.model_copy(update={"run": run, "last": final.predicted.tolist() if final else None})
