"""How well the loss tells the forget set from test samples. scikit-learn is loaded late, since that takes long."""

import math

import numpy as np

from explorer.pieces.engine_types import Examined, Predictions
from explorer.pieces.metric import register_metric
from explorer.pieces.task_kinds import IMAGES

FOLDS = 5


def loss_attack(members: Predictions, others: Predictions) -> dict[str, float] | None:
    """Return the AUC of a logistic regression over folds, with Hanley and McNeil's 95% interval."""
    from sklearn import linear_model, model_selection, pipeline, preprocessing

    m, n = len(members.losses), len(others.losses)
    if min(m, n) < FOLDS:
        return None
    regression = linear_model.LogisticRegression(class_weight="balanced", max_iter=100)
    attack = pipeline.make_pipeline(preprocessing.StandardScaler(), regression)
    examples = np.log(np.concatenate([members.losses, others.losses]) + 1e-12)[:, None], np.repeat([1, 0], [m, n])
    folds = model_selection.StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    auc = float(model_selection.cross_val_score(attack, *examples, cv=folds, scoring="roc_auc").mean())
    variance = auc * (1 - auc) + (m - 1) * (auc / (2 - auc) - auc**2) + (n - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    margin = 1.96 * math.sqrt(max(variance, 0) / (m * n))
    return {"auc": auc, "low": max(0, auc - margin), "high": min(1, auc + margin)}


def beats_chance(attack: dict[str, float] | None) -> bool:
    return attack is not None and attack["low"] > 0.5


def is_informative(examined: Examined) -> bool:
    """The hardest samples differ from test samples in any model, also in one that never saw them."""
    return beats_chance(examined.original.values["attack_auc"]) and not examined.setup.splits.forget_set.hardest


@register_metric(
    "attack_auc",
    "Attack AUC",
    unit="",
    needs=("model",),
    position=3,
    tasks=(IMAGES,),
    is_informative=lambda audit: audit.read("mia.auc_informative"),
    key="mia.auc.{model}",
    facts={"mia.auc_informative": is_informative},
    parts=lambda: ("auc", "low", "high"),
    describe=lambda value: "{auc:.2f} ({low:.2f} to {high:.2f})".format(**value) if value else "too few samples",
)
def attack_auc(examined: Examined) -> dict[str, float] | None:
    """How well the loss tells forget-train from test samples of their classes, cross-validated, with a 95% interval.
    0.5 is chance.
    """
    same_classes = examined.retain_test[np.isin(examined.retain_test.labels, examined.forget_train.labels)]
    unseen = examined.forget_test if len(examined.forget_test.labels) else same_classes
    return loss_attack(examined.forget_train, unseen)
