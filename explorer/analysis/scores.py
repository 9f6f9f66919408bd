"""The forget set by its scores: what an ordering has consumed, and what BatchNorm's statistics remember."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.records import Run, Scores
from explorer.spec import catalog
from explorer.spec.orders import permutation

BINS = 24


@dataclass(frozen=True)
class Histogram:
    edges: np.ndarray
    bins: np.ndarray  # the bin of each sample
    logarithmic: bool  # the edges are then powers of ten

    def count(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.bins, weights, BINS)


def histogram(scores: Scores) -> Histogram:
    """Scores crowd near 0, so positive ones that span two orders of magnitude get logarithmic bins."""
    values = np.array(scores.values)
    positive = values[values > 0]
    logarithmic = bool(values.min() >= 0 and len(positive) and positive.max() > 100 * positive.min())
    values = np.log10(values.clip(positive.min())) if logarithmic else values
    edges = np.histogram_bin_edges(values, BINS)
    return Histogram(edges, np.digitize(values, edges[1:-1]), logarithmic)


def _batches(run: Run, scores: Scores) -> np.ndarray:
    """The batch of each sample, counted from 0 within an epoch."""
    return np.argsort(permutation(run.spec.order, np.array(scores.values), run.spec.seed)) // run.spec.batch_size


def consumed(run: Run, scores: Scores) -> np.ndarray:
    """Which samples the run has seen in its current epoch."""
    per_epoch = math.ceil(len(scores.values) / run.spec.batch_size)
    return _batches(run, scores) < ((run.steps - 1) % per_epoch + 1 if run.steps else 0)


def statistics_share(run: Run, scores: Scores) -> np.ndarray:
    """Each sample's share in the running statistics: a batch seen k steps ago has m (1 − m)ᵏ."""
    batches, momentum = _batches(run, scores), run.spec.bn_momentum
    sizes, steps = np.bincount(batches), np.arange(run.steps)
    shares = np.bincount(steps % len(sizes), momentum * (1 - momentum) ** steps[::-1], len(sizes))
    return (shares / sizes)[batches]


def rank_correlations(scored: Sequence[Scores]) -> pd.DataFrame:
    """Spearman's coefficient between each two proxies."""
    values = pd.DataFrame({catalog.label("proxy", scores.proxy): scores.values for scores in scored})
    return values.rank().corr()


def ladder(scores: Scores, rungs: int) -> list[tuple[int, float]]:
    """Samples at evenly spaced ranks, from the lowest score to the highest, with their scores."""
    ranked = permutation("low-high", np.array(scores.values), 0)
    picks = ranked[np.unique(np.linspace(0, len(ranked) - 1, rungs).round().astype(int))]
    return [(scores.samples[index], scores.values[index]) for index in picks]


def template(scores: Scores, files: Sequence[str]) -> pd.DataFrame:
    """The score download, which `--scores` reads back."""
    table = pd.DataFrame({"sample": scores.samples, "score": scores.values})
    return table.assign(file=[files[sample] for sample in scores.samples]) if files else table
