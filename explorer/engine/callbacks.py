"""What happens between the steps of unlearning: logging, stopping rules and live evaluation."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from explorer.engine.evaluator import Evaluator, SingleStepEvaluator
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.displacement import SKETCH_SIZE, Displacement, total_norm
from explorer.engine.predictions import PredictionsBySplit, SplitPredictions
from explorer.engine.runtime.background import BackgroundTasks
from explorer.engine.setup import Setup
from explorer.engine.task import Tracker
from explorer.engine.trainer import Callback, Trainer
from explorer.records.trajectories import ByClass, Point, SpareSnapshot, Step
from explorer.spec.comparison import RunSpec
from explorer.steps import Steps, Stopwatch, inside

DIVERGED = "diverged"
CHECKS_PER_EPOCH = 16  # of a stopping rule; fixed, so that evaluating more often cannot change where a run stops
GPU_BUFFER = 16  # steps between two reads from a graphics card
# With the limits in `tracking`, these keep a run's snapshots under 100 kB.
MAX_SNAPSHOTS, UNPLANNED_SNAPSHOTS = 128, 31


def thin_out(steps: set[int], limit: int) -> set[int]:
    """Return at most `limit` of the steps, evenly spread, with the last among them."""
    ordered = sorted(steps)
    return {ordered[math.ceil(len(ordered) * count / limit) - 1] for count in range(1, limit + 1) if ordered}


class PeriodicCallback(Callback):
    """A callback that looks at the model several times in each epoch. The step log is up to date when it does."""

    per_epoch: int

    def is_due(self, trainer: Trainer) -> bool:
        return trainer.passed_a_mark(self.per_epoch)


class StepLog(Callback):
    """Clips the gradient, records each step's loss, gradient norm and drift, and stops a run that diverges."""

    def __init__(
        self, run_id: str, displacement: Displacement, clip_norm: float | None, readers: Sequence[PeriodicCallback]
    ) -> None:
        self.run_id, self.displacement, self.clip_norm, self.readers = run_id, displacement, clip_norm, readers
        self.steps: list[Step] = []  # those that have been read back, up to the first that is not finite
        self._unread: dict[int, Tensor] = {}  # by step
        self._grad_norm: Tensor | None = None  # None in a step that is not the optimizer's

    def before_update(self, trainer: Trainer) -> None:
        self._grad_norm = total_norm([parameter.grad for parameter in trainer.parameters if parameter.grad is not None])
        if self.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(trainer.parameters, self.clip_norm, self._grad_norm)

    def after_step(self, trainer: Trainer) -> Iterator[Step]:
        drift = self.displacement.drift(trainer.model)
        grad_norm, self._grad_norm = torch.zeros_like(drift) if self._grad_norm is None else self._grad_norm, None
        self._unread[trainer.step] = torch.stack([trainer.batch_loss, grad_norm, drift])
        # Reading from a card makes the host wait for it, so that is done for several steps at once.
        is_needed = any(reader.is_due(trainer) for reader in self.readers)
        if trainer.model.device.type == "cpu" or trainer.step % GPU_BUFFER == 0 or is_needed:
            yield from self.at_end(trainer)

    def at_end(self, trainer: Trainer) -> Iterator[Step]:
        unread, self._unread = self._unread, {}
        for step, row in zip(unread, torch.stack([*unread.values()]).tolist() if unread else [], strict=True):
            if not all(map(math.isfinite, row)):
                trainer.stopped_by = DIVERGED
                return
            self.steps.append(Step(self.run_id, step, *row))
            yield self.steps[-1]


class StoppingRules(PeriodicCallback):
    """Stops at the forget target or the retain floor, judged on training samples."""

    def __init__(self, setup: Setup, spec: RunSpec) -> None:
        self.setup, self.spec = setup, spec
        has_rule = spec.stop_forget is not None or spec.stop_retain is not None
        self.per_epoch = CHECKS_PER_EPOCH if has_rule else 0

    def after_step(self, trainer: Trainer) -> Steps[None]:
        if not self.is_due(trainer) or trainer.stopped_by:
            return
        train = yield from self.setup.evaluator.on_train(trainer.model, self.setup.splits.live_train)
        if self.spec.stop_retain is not None and train.retain.percent_known < self.spec.stop_retain:
            trainer.stopped_by = "retain floor"
        elif self.spec.stop_forget is not None and train.forget.percent_known <= self.spec.stop_forget:
            trainer.stopped_by = "forget target"


class LiveEvaluation(PeriodicCallback):
    """Yields a run's trajectory and snapshots of its tracked samples, and evaluates its end. It changes no result."""

    def __init__(self, setup: Setup, spec: RunSpec, tracker: Tracker) -> None:
        self.setup = setup
        self.run_id = setup.run_id(spec)
        self.tracker = tracker
        self.per_epoch = spec.points_per_epoch
        # Evaluations count from 1. Where their number is not known beforehand, the snapshots thin out.
        if not spec.method_class.plans_its_steps:
            self._with_snapshot = {int(1.25**power) + power for power in range(UNPLANNED_SNAPSHOTS)}
            self._with_map = set(sorted(self._with_snapshot)[: tracker.most_close_looks - 1])
        else:
            self._with_snapshot = thin_out(set(range(1, setup.costs(spec).evaluation_count + 1)), MAX_SNAPSHOTS)
            self._with_map = thin_out(self._with_snapshot, tracker.most_close_looks)
        self._last_step = sum(setup.epoch_steps(spec)) if spec.method_class.plans_its_steps else None
        self.final: PredictionsBySplit | None = None  # unless the run diverges
        self._count = 0
        self._point_at = self._map_at = 0  # the latest steps that have them
        self._background = BackgroundTasks()
        self.stopwatch = Stopwatch()

    def start(self) -> Steps[None]:
        """Yield the records of step 0."""
        original = self.setup.original
        yield from self._points(original.model, 0, 0.0, (yield from original.live_predictions()))
        yield self.tracker.first_snapshot._replace(run=self.run_id)

    def after_step(self, trainer: Trainer) -> Steps[None]:
        return inside(self.stopwatch.running, self._evaluate_if_due(trainer))

    def at_end(self, trainer: Trainer) -> Steps[None]:
        return inside(self.stopwatch.running, self._evaluate_finally(trainer))

    def _next_point(self, trainer: Trainer, with_snapshot: bool, with_map: bool) -> Callable[..., Steps[None]]:
        with_point, step = self._point_at != trainer.step, trainer.step
        self._point_at, self._map_at = step, step if with_map else self._map_at
        return partial(self._evaluate, step, float(trainer.epochs_done), with_point, with_snapshot, with_map)

    def _evaluate_if_due(self, trainer: Trainer) -> Steps[None]:
        if self.is_due(trainer) and not trainer.stopped_by and trainer.step != self._last_step:
            self._count += 1
            evaluate = self._next_point(trainer, self._count in self._with_snapshot, self._count in self._with_map)
            evaluator = SingleStepEvaluator(self.setup.evaluator)
            yield from self._background.submit(partial(evaluate, evaluator), trainer.model)
        yield from self._background.collect(wait=False)

    def _evaluate_finally(self, trainer: Trainer) -> Steps[None]:
        """Predict all splits. The last step always gets a point, a snapshot and a map, which are read from those."""
        evaluator, has_diverged = SingleStepEvaluator(self.setup.evaluator), trainer.stopped_by == DIVERGED
        if not has_diverged:
            self.final = yield from evaluator.predict_all(trainer.model)
        yield from self._background.collect(wait=True)
        if not has_diverged and self._map_at != trainer.step:
            yield from self._next_point(trainer, with_snapshot=True, with_map=True)(evaluator, trainer.model)

    def _evaluate(
        self,
        step: int,
        epoch: float,
        with_point: bool,
        with_snapshot: bool,
        with_map: bool,
        evaluator: Evaluator,
        model: ModelAdapter,
    ) -> Steps[None]:
        live = yield from evaluator.live(model)
        if not live.finite:
            return
        observed = yield from self.tracker.observe(evaluator, model, live, with_map)
        snapshot = observed._replace(run=self.run_id, step=step)
        yield snapshot if with_snapshot else SpareSnapshot(snapshot)
        if with_point:
            yield from self._points(model, step, epoch, live)

    def _points(
        self, model: ModelAdapter, step: int, epoch: float, live: SplitPredictions
    ) -> Iterator[Point | ByClass]:
        forget, retain = live.forget, live.retain
        sketch = self.setup.original.displacement.sketch(model) if step else [0.0] * SKETCH_SIZE
        figures = forget.percent_known, retain.percent_known, forget.loss, retain.loss
        yield Point(self.run_id, step, epoch, *figures, sketch)
        if len(self.setup.splits.forget_set.classes) > 1 and self.setup.task.kind.has_test_split:
            for label in np.unique(forget.labels).tolist():
                yield ByClass(self.run_id, step, label, forget[forget.labels == label].percent_known)
