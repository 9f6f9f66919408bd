"""One run: a method's phases, applied to a copy of the original model, with the forget samples in one order."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from explorer import random_streams
from explorer.engine import scoring
from explorer.engine.batching import Batcher, StepBatches
from explorer.engine.callbacks import DIVERGED, LiveEvaluation, PeriodicCallback, StepLog, StoppingRules
from explorer.engine.method_context import Batch, Change, Context
from explorer.engine.models.adapter import ModelAdapter, Outputs
from explorer.engine.models.teacher import Teacher
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup
from explorer.engine.task import Tracker
from explorer.engine.trainer import OPTIMIZERS, Objective, Term, Trainer
from explorer.engine.users_code import user_method
from explorer.pieces.method import method_class
from explorer.pieces.phases import Call, Edit, Loss, Phase, Prepare, Train, repair_phases
from explorer.records.runs import Run
from explorer.records.trajectories import Visit
from explorer.spec.comparison import RunSpec
from explorer.steps import Steps, Stopwatch, inside

LOSS_SAMPLES = 64  # of the forget set, on which the loss is measured after a step without a batch


def _term(batch: Samples, loss: Loss, weight: float, epoch: int, context: Context) -> Term:
    def summed(outputs: Outputs, samples: Samples) -> Tensor:
        return loss(outputs.logits, Batch(outputs, samples, targets_per_sample, epoch, context))

    targets_per_sample = Term(batch).targets_per_sample
    return Term(batch.on(context.model.device), summed, weight)


def _terms(step: StepBatches, epoch: int, context: Context) -> list[Term]:
    """Return a step's terms. The retain term comes first, so that its dropout masks are the same in every order."""
    within, size = step.within, len(step.forget) + len(step.retain)
    sides = (
        (step.retain, within.retain_loss, within.retain_weight),
        (step.forget, within.forget_loss, within.forget_weight),
    )
    return [
        _term(batch, loss, weight * len(batch) / size if within.over == "both" else weight, epoch, context)
        for batch, loss, weight in sides
        if loss and weight and len(batch)
    ]


def step_objective(spec: RunSpec, terms: Sequence[Term], steps_taken: int, shared_pass: bool = False) -> Objective:
    """Return what a step lowers. Its dropout masks depend on the seed and the step alone."""
    dropout_rate = spec.dropout if spec.ascent_dropout else 0
    return Objective(terms, dropout_rate, (spec.seed, steps_taken + 1, random_streams.UNLEARNING_DROPOUT), shared_pass)


class Unlearning:
    def __init__(
        self, setup: Setup, spec: RunSpec, scores: np.ndarray, callbacks: Sequence[PeriodicCallback] = ()
    ) -> None:
        self.setup, self.spec, self.scores, self.run_id = setup, spec, scores, setup.run_id(spec)
        self.model = setup.original.model.copy()
        periodic = [StoppingRules(setup, spec), *callbacks]
        self.log = StepLog(self.run_id, setup.original.displacement, spec.clip_norm, periodic)
        precision, updates_statistics = setup.evaluator.precision, setup.original.model.updates_statistics(spec)
        every = [self.log, *periodic]
        self.trainer = Trainer(self.model, precision, updates_statistics, every, setup.memory.micro_batch_size)
        self.batcher = Batcher(setup.splits, spec)
        self.epoch_steps: list[int] = []  # of the epochs that have begun, over all requests and phases
        self.reused_seconds = 0.0  # what it took to compute the things that this run found ready
        self._visited: list[list[int]] = []

    @property
    def diverged(self) -> bool:
        return self.trainer.stopped_by == DIVERGED

    def fit(self) -> Steps[None]:
        """Unlearn each request in turn. A later one starts as a run of its own would from the last one's weights."""
        splits, spec = self.setup.splits, self.spec
        method = method_class(spec.method, spec.schedule, self.setup.pieces.methods).model_validate(spec.parameters)
        for request, positions in enumerate(splits.requests):
            forget, teacher = splits.forget[positions], self.setup.original.teacher
            if request > 0:
                teacher = Teacher(self.model.copy(), forget, self.setup.evaluator, self.setup.task.make_untrained)
            self._positions, self._first_epoch, self._first_step = positions, len(self.epoch_steps), self.trainer.step
            for phases in (method.phases(spec), repair_phases(spec.repair_epochs, spec.repair_lr)):
                with self.model.unlearning_mode(spec), ExitStack() as cleanup:
                    context = Context(self.model, teacher, forget, self.batcher.retain, spec, cleanup)
                    for phase in phases:
                        if not self.trainer.stopped_by:
                            yield from self._carry_out(phase, context)
            if self.trainer.stopped_by:
                break
        yield from self.trainer.finish()

    def _carry_out(self, phase: Phase, context: Context) -> Steps[None]:
        if isinstance(phase, Prepare | Edit):
            yield from phase.function(context) or ()
            self.reused_seconds += context.teacher.pop_reused_seconds()
        if isinstance(phase, Edit):
            yield from self._record_epoch([[]])
            yield from self.trainer.count_as_step(context.forget[:LOSS_SAMPLES], Fraction(1))
        elif isinstance(phase, Call):
            yield from self._call(phase, context)
        elif isinstance(phase, Train):
            yield from self._train(phase, context)

    def _train(self, phase: Train, context: Context) -> Steps[None]:
        decoupled = {"weight_decay": phase.weight_decay, "decoupled_weight_decay": True}
        decay = {} if phase.weight_decay is None else decoupled
        lr = self.spec.lr if phase.lr is None else phase.lr
        optimizer = OPTIMIZERS[self.spec.optimizer]([{"params": self.model.parameters, **decay}], lr)
        for hook in context.after_update:
            optimizer.register_step_post_hook(lambda *_, hook=hook: hook())
        for index, planned in enumerate(phase.plan(self.spec.epochs)):
            epoch, steps = len(self.epoch_steps) - self._first_epoch, list[StepBatches]()
            if planned.uses_forget:
                yield from self._update_scores(epoch)
            forget_batches = self._forget_batches(epoch)
            for within in planned.passes:
                taken = self.trainer.step - self._first_step + len(steps)
                steps += self.batcher.one_pass(within, forget_batches, epoch, taken)
            yield from self._record_epoch([step.forget.ids.tolist() for step in steps])
            schedule = phase.lr_schedule or (lambda _: 1)
            rates = [lr * schedule(index + step / len(steps)) for step in range(len(steps))]
            objectives = self._objectives(steps, rates, optimizer, epoch, context)
            yield from self.trainer.fit(optimizer, objectives, len(steps))
            if self.trainer.stopped_by:
                return

    def _objectives(
        self,
        steps: list[StepBatches],
        rates: list[float],
        optimizer: torch.optim.Optimizer,
        epoch: int,
        context: Context,
    ) -> Iterator[Objective]:
        """Yield each step's objective, having set the optimizer's learning rate for it."""
        for step, rate in zip(steps, rates, strict=True):
            optimizer.param_groups[0]["lr"] = rate
            taken = self.trainer.step - self._first_step
            yield step_objective(self.spec, _terms(step, epoch, context), taken, step.within.shared)

    def _call(self, phase: Call, context: Context) -> Steps[None]:
        yield from self._update_scores(0)
        batches = self._forget_batches, self.batcher.retain_pass
        visited: list[list[int]] = []
        with closing(user_method.call(phase, context, *batches, self.trainer.update_statistics)) as events:
            for event in events:
                if not isinstance(event, Change):
                    yield event
                    continue
                visited += event.forget_rows
                batch = event.batch.on(self.model.device) if event.batch else context.forget[:LOSS_SAMPLES]
                yield from self.trainer.count_as_step(batch, event.share_of_epoch, len(event.forget_rows))
                if self.trainer.stopped_by:
                    break
        yield from self._record_epoch(visited)

    def _update_scores(self, epoch: int) -> Steps[None]:
        """Score the forget set again if that is asked for, or if a later request begins."""
        if self.epoch_steps and (self.spec.rescore or epoch == 0) and scoring.is_computable(self.setup, self.spec):
            # These scores need not be finite: the next step then finds the divergence.
            self.scores = (yield from scoring.score_model(self.setup, self.model, self.spec)).values

    def _forget_batches(self, epoch: int) -> list[Samples]:
        batches = self.setup.batches(self.spec, self.scores, self._positions, epoch)
        return [self.setup.splits.forget[batch] for batch in batches]

    def _record_epoch(self, rows_by_step: list[list[int]]) -> Iterator[Visit]:
        """Count an epoch, and yield a Visit unless its forget batches are those of the epoch before."""
        self.epoch_steps.append(len(rows_by_step))
        if rows_by_step != self._visited:
            self._visited = rows_by_step
            yield Visit(self.run_id, len(self.epoch_steps) - 1, rows_by_step)


def new_run(setup: Setup, spec: RunSpec) -> Steps[Run]:
    splits, original = setup.splits, (yield from setup.original.evaluate()).evaluation
    # Forgotten samples should end at the accuracy of unseen images of their classes, unless they are the hardest.
    has_aim = splits.task.has_test_split and not (splits.forget_test or splits.forget_set.hardest)
    unseen = [accuracy for label in splits.forget.labels if (accuracy := original.per_class[label]) is not None]
    return Run(
        id=setup.run_id(spec),
        spec=spec,
        status="running",
        classes=splits.classes,
        sizes=splits.sizes,
        provenance=setup.provenance,
        original=original,
        sequence=splits.request_sizes if len(splits.requests) > 1 else None,
        aim=float(np.mean(unseen or original.test_acc)) if has_aim else None,
    )


def run_and_evaluate(
    setup: Setup, spec: RunSpec, scores: np.ndarray, tracker: Tracker
) -> Steps[tuple[Run, ModelAdapter]]:
    """Carry out a run, yielding its records as they arise. The finished Run is returned, not yielded."""
    run = yield from new_run(setup, spec)
    yield run
    yield tracker.tracked_samples(run.id)
    live = LiveEvaluation(setup, spec, tracker)
    unlearning = Unlearning(setup, spec, scores, [live])
    yield from live.start()
    stopwatch = Stopwatch()
    yield from inside(stopwatch.running, unlearning.fit())

    outcome: dict[str, object] = {
        "status": "diverged",
        "steps": unlearning.log.steps[-1].step if unlearning.log.steps else 0,
        "unlearning_seconds": stopwatch.seconds - live.stopwatch.seconds + unlearning.reused_seconds,
        "measured_epoch_steps": None if spec.method_class.plans_its_steps else unlearning.epoch_steps,
    }
    if not unlearning.diverged and live.final and live.final.finite:
        yield tracker.tracked_samples(run.id, live.final.forget_train)
        outcome |= {
            "status": "done",
            "final": live.final.evaluation(len(run.classes), setup.task.kind),
            "drift": setup.original.displacement.drift(unlearning.model).item(),
            "stopped_by": unlearning.trainer.stopped_by,
        }
    return run.model_copy(update=outcome), unlearning.model
