"""Did the model really forget? Each test is put to the original, the unlearned and the retrained model alike."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from explorer.data import sampling
from explorer.engine import devices, layers
from explorer.engine.problem import Problem
from explorer.records import Evaluation, Run
from explorer.reports import Auc, Audit, Repeat
from explorer.tasks import Progress, Task, part

RECALIBRATION_BATCH = 64


@dataclass(frozen=True)
class Findings:
    evaluation: Evaluation
    recalibrated: Evaluation | None
    forget_attack: Auc | None  # forget-train against forget-test
    retain_attack: Auc | None  # retain-train against retain-test
    non_members: float
    probe: float


def recalibrated(problem: Problem, model: nn.Module) -> Task[nn.Module]:
    """A copy whose BatchNorm statistics are plain averages over the retain sample."""
    model = copy.deepcopy(model)
    for layer in layers.batchnorms(model):
        layer.reset_running_stats()
        layer.momentum = None
    layers.set_mode(model, update_statistics=True)
    shuffled = np.random.RandomState(0).permutation(len(problem.retain))
    batches = np.array_split(shuffled, math.ceil(len(shuffled) / RECALIBRATION_BATCH))
    for index, rows in enumerate(batches):
        with torch.no_grad(), devices.autocast(problem.retain.device, problem.precision):
            model(problem.retain[rows].tensors()[0])
        yield Progress("audit", index / len(batches))
    return model


def examine(problem: Problem, model: nn.Module) -> Task[Findings]:
    from explorer.engine import attacks  # scikit-learn would be a third of every worker's start

    train, test = yield from part(problem.predict_all(model, features=True), "audit", 0, 0.45)
    repaired = None
    if layers.batchnorms(model):
        copied = yield from part(recalibrated(problem, model), "audit", 0.45, 0.55)
        repaired = yield from part(problem.evaluate(copied), "audit", 0.55, 1)
    # The probe gets no more of the forget class than of any other.
    forget = train.forget[sampling.stratified(train.forget.labels, np.bincount(train.retain.labels).max())]
    features = np.concatenate([forget.features, train.retain.features])
    labels = np.concatenate([forget.labels, train.retain.labels])
    return Findings(
        problem.summarize(train, test),
        repaired,
        attacks.attack_auc(train.forget.losses, test.forget.losses),
        attacks.attack_auc(train.retain.losses, test.retain.losses),
        attacks.non_member_share(train.retain.losses, test.retain.losses, train.forget.losses),
        attacks.probe_recall(features, labels, test.forget.features, problem.forget_set.label),
    )


def tug_of_war(model: Evaluation, retrained: Evaluation) -> float:
    """∏ (1 − |accuracy gap|) over forget-train, retain-train and the whole test split, as fractions."""
    metrics = ("forget_train_acc", "retain_train_acc", "test_acc")
    return math.prod(1 - abs(getattr(model, metric) - getattr(retrained, metric)) / 100 for metric in metrics)


def report(run: Run, models: dict[str, Findings], halves: dict[str, Evaluation | None], repeat: Repeat | None) -> Audit:
    """From the findings on the original, the unlearned and the retrained model, under those names."""
    original, unlearned, retrained = models["original"], models["unlearned"], models["retrained"]
    gold = retrained.evaluation.four()

    def each(measure: Callable[[Findings], object]) -> dict[str, object]:
        return {name: measure(found) for name, found in models.items()}

    def beats_chance(attack: Auc | None) -> bool:
        return attack is not None and attack.low > 0.5

    return Audit.model_validate(
        {
            **each(lambda found: found.evaluation),
            **halves,
            "sizes": run.sizes,
            "recalibrated": unlearned.recalibrated,
            "recalibrated_original": original.recalibrated,
            "recalibrated_retrained": retrained.recalibrated,
            "gaps": {metric: value - gold[metric] for metric, value in unlearned.evaluation.four().items()},
            "tug_of_war": each(lambda found: tug_of_war(found.evaluation, retrained.evaluation)),
            "mia": {
                "auc": each(lambda found: found.forget_attack),
                "auc_informative": beats_chance(original.forget_attack),
                "non_members": each(lambda found: found.non_members),
                "non_members_informative": beats_chance(original.retain_attack),
            },
            "probe": each(lambda found: found.probe) | {"excess": unlearned.probe - retrained.probe},
            "repeat": repeat,
        }
    )
