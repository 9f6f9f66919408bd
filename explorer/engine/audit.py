"""Did the model really forget? Each test is put to the original, the unlearned and the retrained model alike."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from explorer.data import sampling
from explorer.engine import devices, layers
from explorer.engine.problem import Problem
from explorer.records import Auc, Evaluation, Run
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

    train, test = yield from part(problem.look_at_all(model, features=True), "audit", 0, 0.45)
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
        attacks.probe_recall(features, labels, test.forget.features, problem.forget_class),
    )


def tug_of_war(model: Evaluation, retrained: Evaluation) -> float:
    """∏ (1 − |accuracy gap|) over forget-train, retain-train and the whole test split, as fractions."""
    metrics = ("forget_train_acc", "retain_train_acc", "test_acc")
    return math.prod(1 - abs(getattr(model, metric) - getattr(retrained, metric)) / 100 for metric in metrics)


def report(
    run: Run, original: Findings, unlearned: Findings, retrained: Findings, halves: dict[str, Evaluation | None]
) -> dict[str, Any]:
    """The object that `audit --json` prints."""
    models = {"original": original, "unlearned": unlearned, "retrained": retrained}
    gold = retrained.evaluation.four()

    def beats_chance(attack: Auc | None) -> bool:
        return attack is not None and attack["low"] > 0.5

    return {
        "sizes": run.sizes.model_dump(),
        **{name: found.evaluation.four() for name, found in models.items()},
        **{name: half and half.four() for name, half in halves.items()},
        "recalibrated": unlearned.recalibrated and unlearned.recalibrated.four(),
        "recalibrated_original": original.recalibrated and original.recalibrated.four(),
        "recalibrated_retrained": retrained.recalibrated and retrained.recalibrated.four(),
        "gaps": {metric: value - gold[metric] for metric, value in unlearned.evaluation.four().items()},
        "tug_of_war": {name: tug_of_war(found.evaluation, retrained.evaluation) for name, found in models.items()},
        "mia": {
            "auc": {name: found.forget_attack for name, found in models.items()},
            "auc_informative": beats_chance(original.forget_attack),
            "non_members": {name: found.non_members for name, found in models.items()},
            "non_members_informative": beats_chance(original.retain_attack),
        },
        "probe": {name: found.probe for name, found in models.items()} | {"excess": unlearned.probe - retrained.probe},
    }
