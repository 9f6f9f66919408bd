"""Tuning a method towards what retraining gives. Every method gets the same trials, of one strength.

The strength is the learning rate, or a method's own parameters where it has none. It starts at the published value, and
is multiplied or divided until the retrained model is bracketed. The bracket is then halved. Trials have a seed of their
own, and are judged on the forget set and on retain training samples that no table reports on.
"""

import math
from typing import NamedTuple

import numpy as np

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions
from explorer.engine.samples import Samples
from explorer.engine.search import trials
from explorer.engine.setup import Setup
from explorer.errors import UserError
from explorer.records.keyed import search_id
from explorer.records.runs import collapsed
from explorer.records.searches import Search, Trial
from explorer.spec.comparison import TUNING_TRIALS, RateSearch
from explorer.steps import Steps

FACTOR = 5  # between two trials, until one was too weak and another too strong
RETAIN_SAMPLES = 1000
NEAR_ENOUGH = 0.25  # points of gap at which the remaining trials are saved


class Knowledge(NamedTuple):
    """How well a model knows some samples, in percent. The probability tells apart models of equal accuracy."""

    accuracy: float
    true_class_probability: float

    @classmethod
    def of(cls, predictions: Predictions) -> "Knowledge":
        return cls(predictions.percent_known, 100 * float(np.exp(-predictions.losses).mean()))


class Standing(NamedTuple):
    forget: Knowledge
    retain: Knowledge

    def gap(self, target: "Standing") -> float:
        return float(np.abs(np.subtract(self, target)).mean())

    def is_too_weak(self, target: "Standing") -> bool:
        """Return whether more is left to forget than has been lost of the retain set."""
        left_to_forget, retain_gain = np.subtract(self, target).mean(1)
        return bool(left_to_forget > max(0, -retain_gain))


def _measure(setup: Setup, model: ModelAdapter, retain: Samples) -> Steps[Standing]:
    on_forget = yield from setup.evaluator.predict(model, setup.splits.forget)
    return Standing(Knowledge.of(on_forget), Knowledge.of((yield from setup.evaluator.predict(model, retain))))


def estimate_retrained(setup: Setup, retain: Samples) -> Steps[Standing]:
    """Estimate a retrained model from the original, where none can be trained.

    It knows nothing of a forgotten class or fact. It knows forgotten samples as the original knows test images like
    them.
    """
    splits, original = setup.splits, setup.original.model
    on_retain = Knowledge.of((yield from setup.evaluator.predict(original, retain)))
    if splits.forget_set.classes or not splits.task.has_test_split:
        return Standing(Knowledge(0, 0), on_retain)
    unseen = yield from setup.evaluator.predict(original, splits.test)
    if splits.forget_set.hardest:
        lowest = splits.forget_set.with_lowest_margins(np.arange(len(splits.test)), unseen.margins)
        unseen = unseen[np.array(lowest.rows)]
    elif (same_classes := np.isin(unseen.labels, splits.forget.labels)).any():
        unseen = unseen[same_classes]
    return Standing(Knowledge.of(unseen), on_retain)


def _next_strength(too_weak: float, too_strong: float) -> float:
    """Return a multiple of the published strength, from the strongest that was too weak and the weakest too strong."""
    if too_strong == math.inf:
        return too_weak * FACTOR or 1
    return math.sqrt(too_weak * too_strong) or too_strong / FACTOR


def tune(
    setup: Setup, wanted: RateSearch, scores: np.ndarray, retrained: ModelAdapter | None, earlier: Search | None
) -> Steps[Search]:
    """Make the trials that an `earlier` search has not, and yield the search after each."""
    splits, record_id = setup.splits, search_id(wanted.id, setup.provenance.base)
    retain = splits.with_retain_samples_to_use().unreported_sample(RETAIN_SAMPLES)
    target = yield from (_measure(setup, retrained, retain) if retrained else estimate_retrained(setup, retain))
    published = wanted.run.replace(lr=setup.first_rate(wanted.run))

    def run_trial(strength: float) -> Steps[Trial]:
        spec = published.replace(**published.configured_method.at_strength(published, strength))
        attempt = yield from trials.unlearn(setup, spec, scores, to_the_end=True)
        if attempt.forget is None:
            return Trial(lr=spec.lr, param=spec.param)
        on_retain = yield from setup.evaluator.predict(attempt.model, retain)
        standing = Standing(Knowledge.of(attempt.forget), Knowledge.of(on_retain))
        chance = splits.task.chance(len(set(retain.labels)))
        is_ruined = collapsed(target.retain.accuracy, standing.retain.accuracy, chance)
        return Trial(
            lr=spec.lr,
            param=spec.param,
            forget_acc=standing.forget.accuracy,
            retain_acc=standing.retain.accuracy,
            gap=standing.gap(target),
            too_weak=standing.is_too_weak(target) and not is_ruined,
        )

    made = earlier.trials if earlier else []
    search = setup.new_search(published, target.forget.accuracy)
    too_weak, too_strong = 0.0, math.inf
    for index in range(TUNING_TRIALS):
        strength = _next_strength(too_weak, too_strong)
        trial = made[index] if index < len(made) else (yield from run_trial(strength))
        search.trials, search.made = [*search.trials, trial], index + 1
        if trial.gap is not None and trial.gap <= NEAR_ENOUGH:
            break
        too_weak, too_strong = (strength, too_strong) if trial.too_weak else (too_weak, strength)
        if search.made > len(made):
            yield search.under(record_id)
    if not (finite := [trial for trial in search.trials if trial.gap is not None]):
        raise UserError(
            f"{published.method_class.label} diverged in all of its {TUNING_TRIALS} trials. Give its settings."
        )
    best = min(finite, key=lambda trial: trial.gap or 0)
    search.outcome, search.lr, search.param = "tuned", best.lr, best.param
    yield search.under(record_id)
    return search
