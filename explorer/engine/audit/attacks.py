"""What can still be read from a model: who was in its training set, and what the forgotten class looks like."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from explorer.data import sampling
from explorer.engine.predictions import Predictions
from explorer.records.audits import Auc

FOLDS = 5


def _classifier() -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=100))


def _labelled(members: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _feature(np.concatenate([members, others])), np.repeat([1, 0], [len(members), len(others)])


def _feature(losses: np.ndarray) -> np.ndarray:
    return np.log(losses + 1e-12)[:, None]


def attack_auc(members: np.ndarray, others: np.ndarray) -> Auc | None:
    """Return how well the loss tells members from others: the AUC over folds, with Hanley and McNeil's interval."""
    m, n = len(members), len(others)
    if min(m, n) < FOLDS:
        return None
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    auc = float(cross_val_score(_classifier(), *_labelled(members, others), cv=folds, scoring="roc_auc").mean())
    variance = auc * (1 - auc) + (m - 1) * (auc / (2 - auc) - auc**2) + (n - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    margin = 1.96 * math.sqrt(max(variance, 0) / (m * n))
    return Auc(auc=auc, low=max(0, auc - margin), high=min(1, auc + margin))


def mia_efficacy(members: Predictions, others: Predictions, suspects: Predictions) -> float:
    """Return the percentage of `suspects` that SalUn's attack (Fan et al., arXiv 2310.12508) calls non-members.

    It is a support vector classifier on the true class's probability, fitted on as many `members` as `others`.
    """

    def probabilities(predictions: Predictions, limit: int) -> np.ndarray:
        return np.exp(-predictions.losses[sampling.stratified(predictions.labels, limit)])[:, None]

    count = min(len(members.labels), len(others.labels))
    examples = np.concatenate([probabilities(members, count), probabilities(others, count)])
    attack = SVC(C=3, gamma="auto", kernel="rbf").fit(examples, np.repeat([1, 0], count))
    return 100 * float(np.mean(attack.predict(np.exp(-suspects.losses)[:, None]) == 0))


def probe_recall(features: np.ndarray, labels: np.ndarray, held_out: np.ndarray, truth: np.ndarray) -> float:
    """Return the percentage of `held_out` that a linear classifier, fitted anew on all classes, gets right."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # every model gets the same budget
        return 100 * float(np.mean(_classifier().fit(features, labels).predict(held_out) == truth))
