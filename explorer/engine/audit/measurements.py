"""The audit's tests, put to one model. The original, the unlearned and the retrained model all get the same."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from explorer.data import sampling
from explorer.engine.audit import cka, relearning
from explorer.engine.audit.recalibration import recalibrate
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import SplitPredictions
from explorer.engine.setup import Setup
from explorer.engine.splits import Splits
from explorer.engine.trainer import STEP_COST
from explorer.records.audits import Auc, TableRow
from explorer.records.runs import Evaluation
from explorer.spec.recipes import Recipe
from explorer.steps import Steps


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
    table_row: TableRow


class _OnRetainSample(NamedTuple):
    """The measurements that depend on which retain samples are reported on."""

    train: SplitPredictions
    test: SplitPredictions
    evaluation: Evaluation
    recalibrated: Evaluation | None
    non_members: float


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


def _measure_on_retain_sample(setup: Setup, model: ModelAdapter) -> Steps[_OnRetainSample]:
    from explorer.engine.audit import attacks

    train, test = yield from setup.evaluator.predict_all(model, features=True)
    recalibrated = None
    if model.batchnorm_layers:
        recalibrated = yield from setup.evaluator.evaluate((yield from recalibrate(setup, model)))
    non_members = attacks.mia_efficacy(train.retain, test.retain, train.forget)
    return _OnRetainSample(train, test, setup.evaluator.summarize(train, test), recalibrated, non_members)


def _table_row(setup: Setup, model: ModelAdapter, measured: _OnRetainSample, relearned: float) -> Steps[TableRow]:
    """Measure again if the run reported on retain samples that are tuned on, as ascent does on digits."""
    common = setup.with_splits(setup.splits.with_retain_samples_to_use())
    if common is not setup:
        measured = yield from _measure_on_retain_sample(common, model)
    return TableRow(
        forget_acc=measured.evaluation.forget_train_acc,
        retain_acc=measured.evaluation.retain_train_acc,
        test_acc=measured.evaluation.retain_test_acc,
        mia_efficacy=measured.non_members,
        recalibrated_acc=measured.recalibrated.forget_train_acc if measured.recalibrated else None,
        relearned_acc=relearned,
    )


def measure(setup: Setup, model: ModelAdapter, recipe: Recipe) -> Steps[Measurements]:
    from explorer.engine.audit import attacks  # scikit-learn would be a third of every worker's start

    splits, evaluator = setup.splits, setup.evaluator
    measured = yield from _measure_on_retain_sample(setup, model)
    train, test = measured.train, measured.test
    relearned_few_shot = yield from relearning.relearn(setup, model, recipe, few_shot=True)
    unseen = test.forget if splits.forget_test else test.retain[np.isin(test.retain.labels, train.forget.labels)]
    return Measurements(
        evaluation=measured.evaluation,
        recalibrated=measured.recalibrated,
        forget_attack=attacks.attack_auc(train.forget.losses, unseen.losses),
        retain_attack=attacks.attack_auc(train.retain.losses, test.retain.losses),
        non_members=measured.non_members,
        probe=_linear_probe(splits, train, test),
        relearned_from_retain=(yield from relearning.relearn(setup, model, recipe, few_shot=False)),
        relearned_few_shot=relearned_few_shot,
        table_row=(yield from _table_row(setup, model, measured, relearned_few_shot)),
        grams=(
            (yield from cka.gram_matrices(evaluator, model, splits.forget.stratified(splits.limits.followed))),
            (yield from cka.gram_matrices(evaluator, model, splits.retain_sample.stratified(splits.limits.followed))),
        ),
    )
