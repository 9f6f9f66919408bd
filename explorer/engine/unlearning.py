"""One run: a method's phases, applied to a copy of the original model, with the forget samples in one order."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np
from torch import Tensor

from explorer.engine import proxies
from explorer.engine.callbacks import DIVERGED, LiveEvaluation, PeriodicCallback, StepLog, StoppingRules
from explorer.engine.methods import Apply, Batch, Context, Loss, Train
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.teacher import Teacher
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup
from explorer.engine.tracking import SampleTracker
from explorer.engine.trainer import OPTIMIZERS, STEP_COST, Objective, Term, Trainer
from explorer.records import Run, Visit
from explorer.spec.orders import ORDERS
from explorer.spec.settings import RunSpec, Settings
from explorer.tasks import Task


def _term(batch: Samples, loss: Loss, weight: float, context: Context) -> Term:
    def summed(logits: Tensor, labels: Tensor, samples: Samples) -> Tensor:
        return loss(logits, Batch(labels, samples, context))

    return Term(batch, summed, weight)


def step_objective(spec: RunSpec, terms: Sequence[Term], steps_taken: int) -> Objective:
    """Return what a step lowers. Its dropout masks depend on the seed and the step alone."""
    dropout_rate = spec.dropout if spec.ascent_dropout else 0
    return Objective(terms, dropout_rate, (spec.seed, steps_taken + 1, 2), spec.shared_pass)


class Unlearning:
    def __init__(
        self, setup: Setup, spec: RunSpec, scores: np.ndarray, callbacks: Sequence[PeriodicCallback] = ()
    ) -> None:
        self.setup, self.spec, self.scores, self.run_id = setup, spec, scores, setup.run_id(spec)
        self.model = setup.original.model.copy()
        self.total_steps = sum(setup.schedule(spec))
        periodic = [StoppingRules(setup, spec), *callbacks]
        read_at = {self.total_steps}.union(*(callback.steps for callback in periodic))
        self.log = StepLog(self.run_id, setup.original.displacement, spec.clip_norm, read_at)
        updates_statistics = setup.memory.updates_statistics(spec)
        self.trainer = Trainer(
            self.model,
            setup.evaluator.precision,
            updates_statistics,
            [self.log, *periodic],
            setup.memory.micro_batch_size,
        )
        self._retain_batches = setup.splits.retain_batches(spec.batch_size, spec.seed) if spec.trains_on_retain else []
        self._epoch = 0  # counted over all requests and phases
        self._visited: list[list[int]] = []

    @property
    def diverged(self) -> bool:
        return self.trainer.stopped_by == DIVERGED

    def fit(self) -> Task[None]:
        """Unlearn each request in turn. A later one starts as a run of its own would from the last one's weights."""
        method = self.setup.plugins.methods.get(self.spec.method) or self.spec.configured_method
        for request, positions in enumerate(self.setup.splits.requests):
            forget, teacher = self.setup.splits.forget[positions], self.setup.original.teacher
            if request > 0:
                teacher = Teacher(self.model.copy(), forget, self.setup.evaluator)
            self._first_epoch, self._first_step = self._epoch, self.trainer.step
            with self.model.batchnorm_momentum(self.spec.bn_momentum), ExitStack() as cleanup:
                context = Context(self.model, teacher, forget, self.spec, cleanup)
                for phase in method.phases(self.spec):
                    if isinstance(phase, Apply):
                        yield from phase.function(context) or ()
                    else:
                        yield from self._train(phase, positions, context)
                    if self.trainer.stopped_by:
                        return

    def _train(self, phase: Train, positions: np.ndarray, context: Context) -> Task[None]:
        optimizer = OPTIMIZERS[self.spec.optimizer](self.model.parameters, self.spec.lr * phase.lr_factor)
        for _ in range(phase.epochs or self.spec.epochs):
            batches = yield from self._order_epoch(positions)
            yield from self.trainer.fit(optimizer, self._objectives(phase, batches, context))
            if self.trainer.stopped_by:
                return
            self._epoch += 1

    def _order_epoch(self, positions: np.ndarray) -> Task[list[Samples]]:
        """Return the next epoch's forget batches, and yield a Visit unless they are those of the epoch before."""
        setup, spec, epoch_of_request = self.setup, self.spec, self._epoch - self._first_epoch
        if self._epoch > 0 and (spec.rescore or epoch_of_request == 0) and proxies.is_computable(setup, spec):
            # These scores need not be finite: the next step then finds the divergence.
            self.scores = (yield from proxies.score_model(setup, self.model, spec)).values
        arrange = setup.plugins.orders.get(spec.order) or ORDERS[spec.order].arrange
        arranged = arrange(self.scores[positions], spec.batch_size, spec.seed, epoch_of_request)
        batches = [setup.splits.forget[positions[batch]] for batch in arranged]
        rows = [batch.ids.tolist() for batch in batches]
        if rows != self._visited:
            self._visited = rows
            yield Visit(self.run_id, self._epoch, rows)
        return batches

    def _objectives(self, phase: Train, forget_batches: list[Samples], context: Context) -> Iterator[Objective]:
        spec = self.spec
        for forget_batch in forget_batches:
            taken, terms = self.trainer.step - self._first_step, []
            if phase.retain_loss and phase.uses_retain:  # first, so that its dropout masks are the same in every order
                retain_batch = self._retain_batches[taken % len(self._retain_batches)].on(self.model.device)
                terms.append(_term(retain_batch, phase.retain_loss, phase.retain_weight, context))
            if phase.forget_loss and phase.uses_forget:
                terms.append(_term(forget_batch, phase.forget_loss, 1 - phase.retain_weight, context))
            yield step_objective(spec, terms, taken)


def training_cost(setup: Setup, settings: Settings) -> float:
    """Return the work of one run's steps, in forward passes."""
    return STEP_COST * settings.batches_per_forget_batch * len(setup.splits.forget)


def run_cost(setup: Setup, settings: Settings) -> float:
    """Return the work of `run_and_evaluate`, in forward passes."""
    evaluations = sum(min(settings.eval_points, steps) for steps in setup.schedule(settings))
    live = len(setup.splits.live_test) + min(len(setup.splits.forget), setup.splits.limits.followed)
    return training_cost(setup, settings) + evaluations * live + setup.evaluator.cost


def _new_run(setup: Setup, spec: RunSpec) -> Task[Run]:
    splits, original = setup.splits, (yield from setup.original.evaluate()).evaluation
    # Forgotten samples should end at the accuracy of unseen images of their classes.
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
        aim=None if splits.forget_test else float(np.mean(unseen or original.test_acc)),
    )


def run_and_evaluate(
    setup: Setup, spec: RunSpec, scores: np.ndarray, tracker: SampleTracker
) -> Task[tuple[Run, ModelAdapter]]:
    """Carry out a run, yielding its records as they arise. The finished Run is returned, not yielded."""
    run = yield from _new_run(setup, spec)
    yield run
    yield tracker.tracked_samples(run.id)
    live = LiveEvaluation(setup, spec, tracker)
    unlearning = Unlearning(setup, spec, scores, [live])
    yield from live.start()
    yield from unlearning.fit()

    outcome: dict[str, object] = {"status": "diverged", "steps": len(unlearning.log.steps)}
    if not unlearning.diverged:
        train, test = yield from setup.evaluator.predict_all(unlearning.model)
        if train.finite and test.finite:
            yield tracker.tracked_samples(run.id, train.forget)
            outcome |= {
                "status": "done",
                "final": setup.evaluator.summarize(train, test),
                "drift": setup.original.displacement.drift(unlearning.model).item(),
                "stopped_by": unlearning.trainer.stopped_by,
            }
    return run.model_copy(update=outcome), unlearning.model
