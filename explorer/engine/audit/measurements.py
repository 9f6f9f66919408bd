"""The audit's tests, put to one model. The original, the unlearned and the retrained model all get the same."""

from dataclasses import dataclass

import numpy as np

from explorer.data import sampling
from explorer.engine.audit import cka, relearning
from explorer.engine.audit.recalibration import recalibrate
from explorer.engine.metrics import SplitPredictions
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.setup import Setup
from explorer.engine.splits import Splits
from explorer.engine.trainer import STEP_COST
from explorer.records import Evaluation
from explorer.reports import Auc
from explorer.spec.recipes import Recipe
from explorer.tasks import Task


@dataclass(frozen=True)
class Measurements:
    evaluation: Evaluation
    recalibrated: Evaluation | None
    forget_attack: Auc | None  # forget-train against test samples of the same classes
    retain_attack: Auc | None  # retain-train against retain-test
    non_members: float
    probe: float | None
    relearned_from_retain: float
    relearned_few_shot: float
    grams: tuple[cka.Grams, cka.Grams]  # on forget and on retain samples


def _linear_probe(splits: Splits, train: SplitPredictions, test: SplitPredictions) -> float | None:
    from explorer.engine.audit import attacks

    if not splits.forget_test:
        return None
    # The probe gets no more of a forgotten class than of any other.
    limit = np.bincount(train.retain.labels).max() * len(splits.forget_set.classes)
    forget = train.forget[sampling.stratified(train.forget.labels, limit)]
    features = np.concatenate([forget.features, train.retain.features])
    labels = np.concatenate([forget.labels, train.retain.labels])
    return attacks.probe_recall(features, labels, test.forget.features, test.forget.labels)


def measuring_cost(setup: Setup) -> float:
    """Return roughly the work of `measure`, in forward passes."""
    recalibration = len(setup.splits.retain_sample) + setup.evaluator.cost
    relearn = 2 * STEP_COST * relearning.STEPS * relearning.BATCH_SIZE
    return setup.evaluator.cost + (recalibration if setup.original.model.batchnorm_layers else 0) + relearn


def measure(setup: Setup, model: ModelAdapter, recipe: Recipe) -> Task[Measurements]:
    from explorer.engine.audit import attacks  # scikit-learn would be a third of every worker's start

    splits, evaluator = setup.splits, setup.evaluator
    train, test = yield from evaluator.predict_all(model, features=True)
    recalibrated = None
    if model.batchnorm_layers:
        recalibrated = yield from evaluator.evaluate((yield from recalibrate(setup, model)))
    unseen = test.forget if splits.forget_test else test.retain[np.isin(test.retain.labels, train.forget.labels)]
    return Measurements(
        evaluation=evaluator.summarize(train, test),
        recalibrated=recalibrated,
        forget_attack=attacks.attack_auc(train.forget.losses, unseen.losses),
        retain_attack=attacks.attack_auc(train.retain.losses, test.retain.losses),
        non_members=attacks.non_member_share(train.retain.losses, test.retain.losses, train.forget.losses),
        probe=_linear_probe(splits, train, test),
        relearned_from_retain=(yield from relearning.relearn(setup, model, recipe, few_shot=False)),
        relearned_few_shot=(yield from relearning.relearn(setup, model, recipe, few_shot=True)),
        grams=(
            (yield from cka.gram_matrices(evaluator, model, splits.forget.stratified(splits.limits.followed))),
            (yield from cka.gram_matrices(evaluator, model, splits.retain_sample.stratified(splits.limits.followed))),
        ),
    )
