"""Fixed samples of a split. They depend on the labels alone, so every run sees the same ones."""

import math

import numpy as np


def _ranks(labels: np.ndarray, shuffle_each_class: bool = False) -> np.ndarray:
    """Return each sample's place within its class, in a fixed shuffle that classes of one size share, or not."""
    ranks = np.empty(len(labels), int)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        ranks[members] = np.random.RandomState(label if shuffle_each_class else 0).permutation(len(members))
    return ranks


def subset(labels: np.ndarray, classes: int | None, per_class: int | None) -> np.ndarray:
    """Return the rows of the first `classes` classes, `per_class` of each at most."""
    return np.flatnonzero((labels < (classes or np.inf)) & (_ranks(labels) < (per_class or np.inf)))


def stratified(labels: np.ndarray, most: int, shuffle_each_class: bool = False) -> np.ndarray:
    """Return rows among which the classes keep their shares."""
    depth = (_ranks(labels, shuffle_each_class) + 0.5) / np.bincount(labels)[labels]
    return np.sort(np.argsort(depth, kind="stable")[:most])


def are_distinct(one: float, other: float, samples: int) -> bool:
    """Return whether two percentages of so many samples differ by half a point, and by more than sampling at 95%."""
    pooled = (one + other) / 2
    return abs(one - other) > max(0.5, 1.96 * math.sqrt(2 * pooled * (100 - pooled) / samples))
