"""Did the model really forget? Each test is put to the original, the unlearned and the retrained model alike."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from explorer.data import sampling
from explorer.engine import layers, similarity, split
from explorer.engine.finetune import fine_tune
from explorer.engine.precision import autocast
from explorer.engine.problem import Pair, Problem
from explorer.engine.watching import Watch
from explorer.records import Evaluation, Run
from explorer.reports import Auc, Audit
from explorer.spec.recipes import Recipe
from explorer.tasks import Progress, Task, progress_span

RECALIBRATION_BATCH = 64
RELEARNING_STEPS, RELEARNING_BATCH = 30, 32
FEW = 5  # forget samples for each forgotten class, or in all where samples are forgotten


@dataclass(frozen=True)
class Findings:
    evaluation: Evaluation
    recalibrated: Evaluation | None
    forget_attack: Auc | None  # forget-train against test samples of the same classes
    retain_attack: Auc | None  # retain-train against retain-test
    non_members: float
    probe: float | None
    relearned: tuple[float, float]  # from retain data alone, and with a few forget samples
    grams: tuple[similarity.Grams, similarity.Grams]  # on forget and on retain samples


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
        with torch.no_grad(), autocast(problem.retain.device, problem.precision):
            model(problem.retain[rows].tensors()[0])
        yield Progress("audit", index / len(batches))
    return model


def _few(problem: Problem) -> np.ndarray:
    """Positions in the forget set; never more than half of it."""
    most = min(FEW * max(1, len(problem.forget_set.classes)), len(problem.forget) // 2)
    return sampling.stratified(problem.forget.labels, most)


def relearned(problem: Problem, model: nn.Module, recipe: Recipe, reminded: bool) -> Task[float]:
    """Forget accuracy after ordinary training at a tenth of the recipe's rate, on samples that it did not see."""
    model, few = copy.deepcopy(model), problem.forget.ids[_few(problem)]
    count = RELEARNING_STEPS * RELEARNING_BATCH
    rows = np.resize(problem.retained.stratified(count).ids, count)
    rows = np.concatenate([rows, np.tile(few, RELEARNING_STEPS if reminded else 0)])
    short = Recipe(recipe.size, 1, recipe.lr / 10, len(rows) // RELEARNING_STEPS, one_cycle=False, flips=False)
    lessons = replace(problem.retained, ids=rows).on(problem.device)
    yield from progress_span(fine_tune(model, lessons, short, 0, problem.precision), "audit", 0, 0.9)
    unseen = problem.judged if problem.sizes.forget_test else problem.forget[~np.isin(problem.forget.ids, few)]
    return (yield from progress_span(problem.predict(model, unseen), "audit", 0.9, 1)).forget.accuracy


def _probe(problem: Problem, train: Pair, test: Pair) -> float | None:
    from explorer.engine import attacks

    if not problem.sizes.forget_test:
        return None
    # The probe gets no more of a forgotten class than of any other.
    most = np.bincount(train.retain.labels).max() * len(problem.forget_set.classes)
    forget = train.forget[sampling.stratified(train.forget.labels, most)]
    features = np.concatenate([forget.features, train.retain.features])
    labels = np.concatenate([forget.labels, train.retain.labels])
    return attacks.probe_recall(features, labels, test.forget.features, test.forget.labels)


def examine(problem: Problem, model: nn.Module, recipe: Recipe) -> Task[Findings]:
    from explorer.engine import attacks  # scikit-learn would be a third of every worker's start

    train, test = yield from progress_span(problem.predict_all(model, features=True), "audit", 0, 0.25)
    repaired = None
    if layers.batchnorms(model):
        copied = yield from progress_span(recalibrated(problem, model), "audit", 0.25, 0.35)
        repaired = yield from progress_span(problem.evaluate(copied), "audit", 0.35, 0.6)
    alone = yield from progress_span(relearned(problem, model, recipe, reminded=False), "audit", 0.6, 0.8)
    reminded = yield from progress_span(relearned(problem, model, recipe, reminded=True), "audit", 0.8, 1)
    alike = test.forget if problem.sizes.forget_test else test.retain[np.isin(test.retain.labels, train.forget.labels)]
    some = (each.stratified(problem.caps.followed) for each in (problem.forget, problem.retain))
    forget, retain = (progress_span(similarity.grams(problem, model, each), "audit", 1, 1) for each in some)
    return Findings(
        problem.summarize(train, test),
        repaired,
        attacks.attack_auc(train.forget.losses, alike.losses),
        attacks.attack_auc(train.retain.losses, test.retain.losses),
        attacks.non_member_share(train.retain.losses, test.retain.losses, train.forget.losses),
        _probe(problem, train, test),
        (alone, reminded),
        ((yield from forget), (yield from retain)),
    )


def tug_of_war(model: Evaluation, retrained: Evaluation) -> float:
    """∏ (1 − |accuracy gap|) over forget-train, retain-train and the whole test split, as fractions."""
    metrics = ("forget_train_acc", "retain_train_acc", "test_acc")
    return math.prod(1 - abs(getattr(model, metric) - getattr(retrained, metric)) / 100 for metric in metrics)


def average_gap(model: Findings, retrained: Findings) -> float:
    """The mean |gap| in forget-train, retain-train and retain-test accuracy and the share called non-members."""
    metrics = ("forget_train_acc", "retain_train_acc", "retain_test_acc")
    gaps = [getattr(model.evaluation, metric) - getattr(retrained.evaluation, metric) for metric in metrics]
    return float(np.abs([*gaps, model.non_members - retrained.non_members]).mean())


class References(NamedTuple):
    """What the audits of one problem share."""

    original: Findings
    retrained: Findings
    places: list[list[float]]  # the retrained model's, on the map


def references(problem: Problem, retrained: nn.Module, recipe: Recipe) -> Task[References]:
    original = yield from progress_span(examine(problem, problem.model, recipe), "audit", 0, 0.5)
    gold = yield from progress_span(examine(problem, retrained, recipe), "audit", 0.5, 1)
    watch = yield from progress_span(Watch(problem).begin(), "audit", 1, 1)
    return References(original, gold, (yield from progress_span(similarity.aligned(watch, retrained), "audit", 1, 1)))


def of(problem: Problem, run: Run, model: nn.Module, known: References, recipe: Recipe) -> Task[Audit]:
    unlearned = yield from progress_span(examine(problem, model, recipe), "audit", 0, 0.5)
    splitting = split.halves(problem.model, model, problem.evaluate, known.original.evaluation, unlearned.evaluation)
    halves = yield from progress_span(splitting, "audit", 0.5, 1)
    found = {"original": known.original, "unlearned": unlearned, "retrained": known.retrained}
    return _report(problem, run, found, halves).model_copy(update={"retrained_places": known.places})


def _report(problem: Problem, run: Run, models: dict[str, Findings], halves: dict[str, Evaluation | None]) -> Audit:
    """From the findings on the original, the unlearned and the retrained model, under those names."""
    original, unlearned, retrained = models["original"], models["unlearned"], models["retrained"]
    gold = retrained.evaluation.as_dict()

    def each(measure: Callable[[Findings], object]) -> dict[str, object]:
        return {name: measure(found) for name, found in models.items()}

    def beats_chance(attack: Auc | None) -> bool:
        return attack is not None and attack.low > 0.5

    probe = None
    if unlearned.probe is not None and retrained.probe is not None:
        probe = each(lambda found: found.probe) | {"excess": unlearned.probe - retrained.probe}
    gaps = {metric: value - gold[metric] for metric, value in unlearned.evaluation.as_dict().items()}
    return Audit.model_validate(
        {
            **each(lambda found: found.evaluation),
            **halves,
            "sizes": run.sizes,
            "recalibrated": unlearned.recalibrated,
            "recalibrated_original": original.recalibrated,
            "recalibrated_retrained": retrained.recalibrated,
            "gaps": {"forget_test_acc": None} | gaps,
            "average_gap": each(lambda found: average_gap(found, retrained)),
            "tug_of_war": each(lambda found: tug_of_war(found.evaluation, retrained.evaluation)),
            "mia": {
                "auc": each(lambda found: found.forget_attack),
                "auc_informative": beats_chance(original.forget_attack),
                "non_members": each(lambda found: found.non_members),
                "non_members_informative": beats_chance(original.retain_attack),
            },
            "probe": probe,
            "relearn": {
                "retain_only": each(lambda found: found.relearned[0]),
                "few_shot": each(lambda found: found.relearned[1]),
                "samples": len(_few(problem)),
                "steps": RELEARNING_STEPS,
            },
            "cka": similarity.compared({name: found.grams for name, found in models.items()}),
        }
    )
