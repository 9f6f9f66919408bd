"""The per-example membership attack (U-LiRA, arXiv 2403.01218), on margins with a row for each model.

A Gaussian is fitted to each sample's margin in each of two groups of models. A model is attacked by the log likelihood
ratio of its margin, under fits that leave out its own row of both groups.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

PRIOR_MODELS = 4  # the weight of all samples' mean variance in each sample's own, which few models estimate poorly
MIN_VARIANCE = 1e-6  # models that have collapsed can agree exactly
FALSE_POSITIVE_RATE = 0.01
JACKKNIFE_GROUPS = 16
HALVINGS = 200


class Gaussians(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray

    def log_density(self, margins: np.ndarray) -> np.ndarray:
        return -((margins - self.mean) ** 2 / self.variance + np.log(self.variance)) / 2


def fit(margins: np.ndarray) -> Gaussians:
    """Fit a Gaussian to each column. Its variance is drawn towards the mean variance of all columns."""
    freedom = len(margins) - 1
    if freedom == 0:
        return Gaussians(margins[0], np.ones(margins.shape[1]))
    own = margins.var(0, ddof=1)
    variance = (freedom * own + PRIOR_MODELS * own.mean()) / (freedom + PRIOR_MODELS)
    return Gaussians(margins.mean(0), np.maximum(variance, MIN_VARIANCE))


class Attack(NamedTuple):
    """Log likelihood ratios, by model and sample."""

    members: np.ndarray  # of the models that were trained on the samples
    others: np.ndarray

    def on_samples(self, columns: np.ndarray) -> "Attack":
        return Attack(self.members[:, columns], self.others[:, columns])

    @property
    def auc(self) -> float:
        """The chance that a member's ratio exceeds another's, over all models and samples. A tie counts half."""
        others, members = np.sort(self.others, None), np.sort(self.members, None)
        below, not_above = (np.searchsorted(others, members, side) for side in ("left", "right"))
        return float((below + not_above).mean() / 2 / len(others))

    @property
    def auc_by_sample(self) -> np.ndarray:
        wins = [np.sign(model - self.others).mean(0) for model in self.members]
        return (1 + np.mean(wins, 0)) / 2

    @property
    def true_positive_rate(self) -> float:
        """The share of members that are found, at a threshold that at most 1% of the others pass."""
        return float(np.mean(self.members > np.quantile(self.others, 1 - FALSE_POSITIVE_RATE, method="higher")))


def attack(members: np.ndarray, others: np.ndarray) -> Attack:
    """Attack every model of two equally large groups, with the fits of the other rows only."""
    ratios = []
    for row in range(len(members)):
        inside, outside = fit(np.delete(members, row, 0)), fit(np.delete(others, row, 0))
        attacked = np.stack([members[row], others[row]])
        ratios.append(inside.log_density(attacked) - outside.log_density(attacked))
    return Attack(*np.stack(ratios, 1))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def jackknife(statistics: Callable[[np.ndarray], dict[str, float]], models: int) -> dict[str, Estimate]:
    """Return some statistics of all models, each with a 95% interval from computing it again without some of them.

    `statistics` is given the rows to use. The samples of one model move together, so only models count as draws.
    """
    from scipy.special import stdtrit  # it would slow every worker's start

    rows = np.arange(models)
    groups = min(models, JACKKNIFE_GROUPS)
    repeats = [statistics(rows[rows % groups != group]) for group in range(groups)]
    estimates = {}
    for name, value in statistics(rows).items():
        standard_error = np.sqrt((groups - 1) * np.var([repeat[name] for repeat in repeats]))
        margin = float(stdtrit(groups - 1, 0.975) * standard_error)
        estimates[name] = Estimate(value, value - margin, value + margin)
    return estimates


def floor(retrained: np.ndarray) -> Estimate:
    """Attack one half of the retrained models against the other. Returns the mean AUC of many halvings, and its range.

    Nothing tells the halves apart, so this is what chance gives.
    """
    half, stream = len(retrained) // 2, np.random.RandomState(0)
    shuffles = (retrained[stream.permutation(len(retrained))] for _ in range(HALVINGS))
    aucs = [attack(shuffled[:half], shuffled[half : 2 * half]).auc for shuffled in shuffles]
    low, high = np.quantile(aucs, [0.025, 0.975])
    return Estimate(float(np.mean(aucs)), float(low), float(high))
