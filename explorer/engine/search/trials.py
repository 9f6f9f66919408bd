"""Running the trials of a learning rate search. They look at the forget set's training samples, and nothing else."""

import math
from dataclasses import dataclass

import numpy as np

from explorer.engine.callbacks import CHECKS_PER_EPOCH, PeriodicCallback
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions
from explorer.engine.search import auto_rate, next_rate
from explorer.engine.setup import Setup
from explorer.engine.trainer import Trainer
from explorer.engine.unlearning import Unlearning
from explorer.errors import UserError
from explorer.pieces.method import PUBLISHED
from explorer.pieces.metric import metrics_on
from explorer.records.keyed import search_id
from explorer.records.searches import OrderRound, Search, Trial
from explorer.spec.comparison import RateSearch, RunSpec
from explorer.steps import Steps, without_records

OVERSHOOT_SAMPLES = 48  # forget samples that tell whether a trial has overshot


class OvershootCheck(PeriodicCallback):
    """Stops a trial whose forget set is far gone. It looks only once a batch's loss is well past chance."""

    def __init__(self, setup: Setup, spec: RunSpec) -> None:
        self.setup, self.per_epoch, self.last_step = setup, CHECKS_PER_EPOCH, sum(setup.epoch_steps(spec))

    def after_step(self, trainer: Trainer) -> Steps[None]:
        splits = self.setup.splits
        if not self.is_due(trainer) or trainer.step == self.last_step or trainer.stopped_by:
            return
        if trainer.batch_loss.item() >= 3 * math.log(max(2, len(splits.classes))):
            sample = splits.forget.stratified(OVERSHOOT_SAMPLES)
            if (yield from self.setup.evaluator.predict(trainer.model, sample)).margins.max() < -1:
                trainer.stopped_by = "overshoot"


def _summarize_trial(setup: Setup, lr: float, forget: Predictions) -> Trial:
    if not np.isfinite(forget.margins).all():
        return Trial(lr=lr)
    margins = setup.task.margins_at(forget, np.linspace(0, 100, next_rate.QUANTILES)).round(4)
    return Trial(lr=lr, forget_acc=forget.percent_known, margins=margins.tolist())


@dataclass(frozen=True)
class Attempt:
    trial: Trial
    model: ModelAdapter
    forget: Predictions | None  # None if the trial diverged or was dropped


def unlearn(setup: Setup, spec: RunSpec, scores: np.ndarray, to_the_end: bool = False) -> Steps[Attempt]:
    # A class can be lost and come back while the statistics update, or in a pass over the retain set.
    may_return = setup.original.model.updates_statistics(spec) or spec.schedule == PUBLISHED or spec.repair_epochs
    may_return = may_return or not spec.method_class.plans_its_steps
    callbacks = [] if to_the_end or may_return else [OvershootCheck(setup, spec)]
    unlearning = Unlearning(setup, spec, scores, callbacks)
    yield from without_records(unlearning.fit())
    if unlearning.diverged or unlearning.trainer.stopped_by == "overshoot":
        share = min(1, (len(unlearning.log.steps) + unlearning.diverged) / sum(setup.epoch_steps(spec)))
        return Attempt(Trial(lr=spec.lr, share=share), unlearning.model, None)
    forget = yield from setup.evaluator.predict(unlearning.model, setup.splits.forget)
    trial = _summarize_trial(setup, spec.lr, forget)
    return Attempt(trial, unlearning.model, None if trial.forget_acc is None else forget)


def run_trial(setup: Setup, spec: RunSpec, scores: np.ndarray, to_the_end: bool = False) -> Steps[Trial]:
    if spec.lr == 0 and not _changes_at_rate_zero(setup, spec):
        return _summarize_trial(setup, 0, (yield from setup.original.predict_forget_set()))
    return (yield from unlearn(setup, spec, scores, to_the_end)).trial


def _changes_at_rate_zero(setup: Setup, spec: RunSpec) -> bool:
    return setup.original.model.updates_statistics(spec) or spec.changes_at_rate_zero


def match(
    setup: Setup, wanted: RateSearch, places: np.ndarray, first_rate: float, guide: Search | None
) -> Steps[tuple[Search, Attempt | None]]:
    """Find the learning rate of an order that is being tried, and return its run if that meets the target."""
    spec, latest = wanted.run, None
    at_zero = yield from run_trial(setup, spec.replace(lr=0), places)
    search = setup.new_search(spec, wanted.target, trials=[at_zero])
    while not (conclusion := next_rate.conclusion(search)):
        lr = next_rate.next_rate(search, guide, first_rate) if search.made else first_rate
        latest = yield from unlearn(setup, spec.replace(lr=lr), places)
        search.trials.append(latest.trial)
        search.made += 1
    search.outcome, search.lr = conclusion
    if search.outcome != "matched" or latest is None:
        return search, None
    if latest.trial.lr != search.lr:
        latest = yield from unlearn(setup, spec.replace(lr=search.lr), places, to_the_end=True)
    return search, latest


def standing(setup: Setup, search: Search, model: ModelAdapter, retain_error: float, moved: int) -> Steps[OrderRound]:
    """Return where the search for an order stands. The reported samples are measured for show alone."""
    trial, task = next(trial for trial in search.trials if trial.lr == search.lr), setup.task.kind
    reported = (yield from setup.evaluator.on_test(model, setup.splits.test)).retain.percent_known
    forget, retain = metrics_on(["forget_train", "retain_test"], task)
    figures = {forget.name: trial.forget_acc or 0, retain.name: reported}
    return OrderRound.model_validate({"kept": True, "moved": moved, "retain_error": retain_error} | figures)


def no_start(wanted: RateSearch) -> UserError:
    return UserError(
        f"No learning rate brings any of the usual orders to {wanted.target:g}% {wanted.run.task.words.forget_train}, "
        f"so the {wanted.run.order} order has nothing to start from. Aim at another figure with --match-forget, or "
        "use a smaller batch."
    )


def _settle_auto(setup: Setup, spec: RunSpec, scores: np.ndarray, search: Search, original: float) -> Steps[float]:
    """Return a rate that ends on a finite model which has forgotten something, where no rate met the target."""
    if search.outcome == "past at rate 0":  # the statistics do the forgetting, so the first guess is as good as any
        first_guess = yield from run_trial(setup, spec, scores)
        return spec.lr if auto_rate.has_forgotten(first_guess, original) else 0
    trials = list(search.trials)
    if dropped := [trial.lr for trial in trials if trial.forget_acc is None and trial.share < 1]:
        trials.append((yield from run_trial(setup, spec.replace(lr=min(dropped)), scores, to_the_end=True)))
    return auto_rate.nearest_that_forgets(trials, search.target, original)


def find_learning_rate(
    setup: Setup, wanted: RateSearch, scores: np.ndarray, guide: Search | None, known: dict[str, Search]
) -> Steps[Search]:
    """Search with the help of its guide's result, and yield the search after each trial.

    The `known` searches only save the time of trials that they have made. They never change which are tried.
    """
    spec = wanted.run.replace(lr=setup.first_rate(wanted.run))
    record_id = search_id(wanted.id, setup.provenance.base)
    original = (yield from setup.original.evaluate()).evaluation.forget_train
    within = setup.tolerance
    same_family = [search for name, search in known.items() if name.startswith(wanted.family)]
    tried = {trial.lr: trial for search in same_family for trial in search.trials}
    target = auto_rate.target(wanted.target, original, within) if wanted.auto else wanted.target
    search = setup.new_search(spec, target)
    if wanted.auto:  # or a model that gets next to nothing right would match as it is
        search.tolerance = min(within, (original - search.target) * 0.99)
    while not (conclusion := next_rate.conclusion(search) if search.trials else None):
        lr = next_rate.next_rate(search, guide, spec.lr) if search.trials else 0
        search.trials.append(tried.get(lr) or (yield from run_trial(setup, spec.replace(lr=lr), scores)))
        search.made += lr > 0 or _changes_at_rate_zero(setup, spec)
        yield search.under(record_id)
    search.outcome, search.lr = conclusion
    chosen = next(trial for trial in search.trials if trial.lr == search.lr)
    if wanted.auto and not (search.outcome == "matched" and auto_rate.has_forgotten(chosen, original)):
        search.lr = yield from _settle_auto(setup, spec, scores, search, original)
    yield search.under(record_id)
    return search
