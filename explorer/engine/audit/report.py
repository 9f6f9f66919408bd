"""An audit: the unlearned model's measurements beside those of the original and of a retrained model."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from explorer.engine.audit import cka, relearning
from explorer.engine.audit.alignment import place_on_map
from explorer.engine.audit.batchnorm_ablation import ablate
from explorer.engine.audit.measurements import Measurements, measure, measuring_cost
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.setup import Setup
from explorer.engine.tracking import make_tracker
from explorer.records.audits import Auc, Audit, are_distinct
from explorer.records.runs import Evaluation, Run
from explorer.spec.recipes import Recipe
from explorer.steps import Steps


def tug_of_war(model: Evaluation, retrained: Evaluation) -> float:
    """Return ∏ (1 − |accuracy gap|) over forget-train, retain-train and the whole test split, as fractions."""
    metrics = ("forget_train_acc", "retain_train_acc", "test_acc")
    return math.prod(1 - abs(getattr(model, metric) - getattr(retrained, metric)) / 100 for metric in metrics)


def average_gap(model: Measurements, original: Measurements, retrained: Measurements, forget_size: int) -> float:
    """Return the mean |gap| in retain-train and retain-test accuracy, forget-train accuracy and MIA efficacy.

    The last two measure forgetting, and each counts only if it tells the original from the retrained model.
    """

    def figures(measured: Measurements) -> list[float]:
        found = measured.evaluation
        return [found.retain_train_acc, found.retain_test_acc, found.forget_train_acc, measured.non_members]

    before, target = figures(original), figures(retrained)
    counts = [True, True, *(are_distinct(before[index], target[index], forget_size) for index in (2, 3))]
    return float(np.abs(np.subtract(figures(model), target))[counts].mean())


class References(NamedTuple):
    """What all audits of one setup share."""

    original: Measurements
    retrained: Measurements | None = None
    retrained_projection: list[list[float]] | None = None  # on the map of features
    fault: str | None = None  # why the retrained model is missing, or cannot serve
    retraining_seconds: float | None = None


def measure_references(
    setup: Setup, retrained: ModelAdapter | None, recipe: Recipe, fault: str | None = None
) -> Steps[References]:
    original = yield from measure(setup, setup.original.model, recipe)
    if retrained is None:
        return References(original, fault=fault)
    pairs = zip(retrained.module.parameters(), setup.original.model.module.parameters(), strict=False)
    if all(one.shape == other.shape and torch.equal(one, other) for one, other in pairs):
        fault = "the retrained model has the original's very weights, so it has seen the forget set"
    places = yield from place_on_map((yield from make_tracker(setup)), retrained)
    return References(original, (yield from measure(setup, retrained, recipe)), places, fault)


def audit_cost(setup: Setup, runs: int, with_references: bool) -> float:
    """Return roughly the work of auditing some runs, in forward passes."""
    return (runs + 2 * with_references) * measuring_cost(setup) + 2 * runs * setup.evaluator.cost


def audit_run(setup: Setup, run: Run, model: ModelAdapter, references: References, recipe: Recipe) -> Steps[Audit]:
    unlearned = yield from measure(setup, model, recipe)
    known = references.original.evaluation, unlearned.evaluation
    ablation = yield from ablate(setup.original.model, model, setup.evaluator.evaluate, *known)
    return make_report(setup, run, unlearned, references, ablation)


def _beats_chance(attack: Auc | None) -> bool:
    return attack is not None and attack.low > 0.5


def make_report(
    setup: Setup,
    run: Run,
    unlearned: Measurements,
    references: References,
    ablation: tuple[Evaluation | None, Evaluation | None],
) -> Audit:
    original, retrained = references.original, references.retrained
    models = {"original": original, "unlearned": unlearned} | ({"retrained": retrained} if retrained else {})

    def by_model(read: Callable[[Measurements], object]) -> dict[str, object]:
        return {"retrained": None} | {name: read(measurements) for name, measurements in models.items()}

    forget_size, efficacy_informative = run.sizes.forget_train, _beats_chance(original.retain_attack)
    probe = None if unlearned.probe is None else by_model(lambda model: model.probe) | {"excess": None}
    against_retrained: dict[str, object] = dict.fromkeys(("gaps", "tug_of_war", "recalibrated_retrained"))
    if retrained:
        efficacy_informative = are_distinct(original.non_members, retrained.non_members, forget_size)
        target = retrained.evaluation.as_dict()
        gaps = {metric: value - target[metric] for metric, value in unlearned.evaluation.as_dict().items()}
        against_retrained = {
            "recalibrated_retrained": retrained.recalibrated,
            "gaps": {"forget_test_acc": None} | gaps,
            "average_gap": by_model(lambda model: average_gap(model, original, retrained, forget_size)),
            "tug_of_war": by_model(lambda model: tug_of_war(model.evaluation, retrained.evaluation)),
        }
        if probe and unlearned.probe is not None and retrained.probe is not None:
            probe["excess"] = unlearned.probe - retrained.probe
    return Audit.model_validate(
        {
            **by_model(lambda model: model.evaluation),
            "base": setup.provenance.base,
            "sizes": run.sizes,
            "weights_only": ablation[0],
            "statistics_only": ablation[1],
            "recalibrated": unlearned.recalibrated,
            "recalibrated_original": original.recalibrated,
            **against_retrained,
            "reference_fault": references.fault,
            "mia": {
                "auc": by_model(lambda model: model.forget_attack),
                # The hardest samples differ from test images in any model, also in one that never saw them.
                "auc_informative": _beats_chance(original.forget_attack) and not setup.splits.forget_set.hardest,
                "non_members": by_model(lambda model: model.non_members),
                "non_members_informative": efficacy_informative,
                "attack": "confidence",
            },
            "probe": probe,
            "relearn": {
                "retain_only": by_model(lambda model: model.relearned_from_retain),
                "few_shot": by_model(lambda model: model.relearned_few_shot),
                "samples": len(relearning.few_shots(setup.splits)),
                "steps": relearning.STEPS,
            },
            "cka": cka.compare_blocks({name: measurements.grams for name, measurements in models.items()}),
            "table_rows": by_model(lambda model: model.table_row),
            "retraining_seconds": references.retraining_seconds,
            "retrained_projection": references.retrained_projection,
        }
    )
