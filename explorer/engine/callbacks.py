"""What happens between the steps of unlearning: logging, stopping rules and live evaluation."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from explorer.engine.metrics import SplitPredictions
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.displacement import Displacement, total_norm
from explorer.engine.runtime.background import BackgroundTasks
from explorer.engine.setup import Setup
from explorer.engine.tracking import SampleTracker
from explorer.engine.trainer import Callback, Trainer
from explorer.records import ByClass, Point, Step
from explorer.spec.settings import RunSpec
from explorer.tasks import Task

DIVERGED = "diverged"
CHECKS_PER_EPOCH = 16  # of a stopping rule; fixed, so that evaluating more often cannot change where a run stops
GPU_BUFFER = 16  # steps between two reads from a graphics card
# With the limits in `tracking`, these keep a run's snapshots under 100 kB.
MAX_SNAPSHOTS, MAX_MAPS = 128, 32


def spread_through_epochs(schedule: Sequence[int], per_epoch: int) -> set[int]:
    """Return steps that are spread evenly through each epoch, with its last step among them."""
    return {
        end - size + math.ceil(size * (index + 1) / per_epoch)
        for size, end in zip(schedule, accumulate(schedule), strict=True)
        for index in range(per_epoch)
    }


def thin_out(steps: set[int], limit: int) -> set[int]:
    """Return at most `limit` of the steps, evenly spread, with the last among them."""
    ordered = sorted(steps)
    return {ordered[math.ceil(len(ordered) * count / limit) - 1] for count in range(1, limit + 1) if ordered}


class PeriodicCallback(Callback):
    """A callback that looks at the model after some of the steps. The step log is up to date at those."""

    steps: set[int]


class StepLog(Callback):
    """Clips the gradient, records each step's loss, gradient norm and drift, and stops a run that diverges."""

    def __init__(self, run_id: str, displacement: Displacement, clip_norm: float | None, read_at: Collection[int]):
        self.run_id, self.displacement, self.clip_norm, self.read_at = run_id, displacement, clip_norm, read_at
        self.steps: list[Step] = []  # those that have been read back, up to the first that is not finite
        self._unread: list[Tensor] = []

    def before_update(self, trainer: Trainer) -> None:
        self._grad_norm = total_norm([each.grad for each in trainer.parameters if each.grad is not None])
        if self.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(trainer.parameters, self.clip_norm, self._grad_norm)

    def after_step(self, trainer: Trainer) -> Iterator[Step]:
        self._unread.append(torch.stack([trainer.batch_loss, self._grad_norm, self.displacement.drift(trainer.model)]))
        # Reading from a card makes the host wait for it, so that is done for several steps at once.
        if trainer.model.device.type == "cpu" or trainer.step % GPU_BUFFER == 0 or trainer.step in self.read_at:
            rows, self._unread = torch.stack(self._unread).tolist(), []
            for row in rows:
                if not all(map(math.isfinite, row)):
                    trainer.stopped_by = DIVERGED
                    return
                self.steps.append(Step(self.run_id, len(self.steps) + 1, *row))
                yield self.steps[-1]


class StoppingRules(PeriodicCallback):
    """Stops at the forget target or the retain floor, judged on training samples."""

    def __init__(self, setup: Setup, spec: RunSpec) -> None:
        self.setup, self.spec = setup, spec
        has_rule = spec.stop_forget is not None or spec.stop_retain is not None
        self.steps = spread_through_epochs(setup.schedule(spec), CHECKS_PER_EPOCH) if has_rule else set()

    def after_step(self, trainer: Trainer) -> Task[None]:
        if trainer.step not in self.steps or trainer.stopped_by:
            return
        train = yield from self.setup.evaluator.on_train(trainer.model, self.setup.splits.live_train)
        if self.spec.stop_retain is not None and train.retain.accuracy < self.spec.stop_retain:
            trainer.stopped_by = "retain floor"
        elif self.spec.stop_forget is not None and train.forget.accuracy <= self.spec.stop_forget:
            trainer.stopped_by = "forget target"


class LiveEvaluation(PeriodicCallback):
    """Yields a run's trajectory, and snapshots of its tracked samples. It changes no result."""

    def __init__(self, setup: Setup, spec: RunSpec, tracker: SampleTracker) -> None:
        self.setup, self.run_id, self.tracker, self.schedule = setup, setup.run_id(spec), tracker, setup.schedule(spec)
        self.steps = spread_through_epochs(self.schedule, spec.eval_points)
        self.snapshot_steps = thin_out(self.steps, MAX_SNAPSHOTS)
        self.map_steps = thin_out(self.snapshot_steps, MAX_MAPS)
        self._last_step = sum(self.schedule)
        self._background = BackgroundTasks()

    def start(self) -> Task[None]:
        """Yield the records of step 0."""
        yield from self._points(self.setup.original.model, 0, (yield from self.setup.original.live_predictions()))
        yield self.tracker.first_snapshot._replace(run=self.run_id)

    def after_step(self, trainer: Trainer) -> Iterable[object]:
        stopped = trainer.stopped_by is not None
        if trainer.stopped_by != DIVERGED and (trainer.step in self.steps or stopped):
            yield from self._background.submit(partial(self._evaluate, trainer.step, stopped), trainer.model)
        yield from self._background.collect(wait=stopped or trainer.step == self._last_step)

    def _evaluate(self, step: int, stopped: bool, model: ModelAdapter) -> Task[None]:
        live = yield from self.setup.evaluator.live(model)
        if not live.finite:
            return
        yield from self._points(model, step, live)
        if step in self.snapshot_steps or stopped:
            tracked = yield from self.tracker.predict(model)
            yield self.tracker.snapshot(self.run_id, step, tracked, live, with_map=step in self.map_steps or stopped)

    def _epochs_done(self, step: int) -> float:
        epoch = int(np.searchsorted(np.cumsum(self.schedule), step))
        size, steps_within = self.schedule[epoch], step - sum(self.schedule[:epoch])
        return (epoch * size + steps_within) / size

    def _points(self, model: ModelAdapter, step: int, live: SplitPredictions) -> Iterator[Point | ByClass]:
        forget, retain, sketch = live.forget, live.retain, self.setup.original.displacement.sketch(model)
        epoch = self._epochs_done(step)
        yield Point(self.run_id, step, epoch, forget.accuracy, retain.accuracy, forget.loss, retain.loss, sketch)
        if len(self.setup.splits.forget_set.classes) > 1:
            for label in np.unique(forget.labels).tolist():
                yield ByClass(self.run_id, step, label, forget[forget.labels == label].accuracy)
