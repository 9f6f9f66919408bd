"""The forget set by its scores: what an order has consumed, and what BatchNorm's statistics remember."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.pieces.order import ORDERS, Batches, ascending_positions
from explorer.pieces.phases import Pass
from explorer.records.keyed import Scores
from explorer.records.runs import Run
from explorer.records.trajectories import Visit
from explorer.spec import catalog

BINS = 24


@dataclass(frozen=True)
class Histogram:
    edges: np.ndarray
    bins: np.ndarray  # the bin of each sample
    logarithmic: bool  # the edges are then powers of ten
    values: np.ndarray  # each sample's score, on the scale of the edges

    def count(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.bins, weights, BINS)


def histogram(scores: Scores) -> Histogram:
    """Put scores into bins.

    Scores crowd near 0, so positive ones that span two orders of magnitude get logarithmic bins.
    """
    values = np.array(scores.values)
    positive = values[values > 0]
    logarithmic = bool(values.min() >= 0 and len(positive) and positive.max() / 100 > positive.min())
    values = np.log10(values.clip(positive.min())) if logarithmic else values
    middle, half = values.max() / 2 + values.min() / 2, values.max() / 2 - values.min() / 2  # these cannot overflow
    if half <= 1e-9 * abs(middle):  # the scores differ by rounding alone, and share the middle of one bar
        half = abs(middle) / 1000 or 0.5
        middle -= half / BINS
    edges = middle + half * np.linspace(-1, 1, BINS + 1)
    return Histogram(edges, np.digitize(values, edges[1:-1]), logarithmic, values)


def epochs(run: Run, scores: Scores, visits: Sequence[Visit]) -> list[Batches]:
    """Return the batches of each epoch that a run has begun.

    Runs from before visits were stored had one order throughout.
    """
    spec, stored = run.spec, {visit.epoch: visit.batches for visit in visits if visit.run == run.id}
    samples = np.array(scores.samples), np.array(scores.values)
    result = [
        [] if stored or spec.order not in ORDERS else ORDERS[spec.order].batches(*samples, spec.batch_size, spec.seed)
    ]
    for epoch in range(1 + int(np.searchsorted(np.cumsum(run.epoch_steps[:-1]), run.steps))):
        positions = [np.searchsorted(scores.samples, rows) for rows in stored.get(epoch, ())]
        result.append(positions if epoch in stored else result[-1])
    return result[1:]


def first_visits(run: Run, scores: Scores, visits: Sequence[Visit]) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the samples that a run has reached, and the step at which it first came to each."""
    batches = [batch for epoch in epochs(run, scores, visits) for batch in epoch][: run.steps]
    steps = np.repeat(np.arange(len(batches)) + 1, list(map(len, batches)))
    positions, first = np.unique(np.concatenate([[], *batches]).astype(int), return_index=True)
    by_step = np.argsort(first)
    return positions[by_step], steps[first][by_step]


def consumed(run: Run, scores: Scores, visits: Sequence[Visit]) -> np.ndarray:
    """Return which samples the run has seen in its current epoch."""
    *earlier, current = epochs(run, scores, visits)
    seen = np.zeros(len(scores.values), bool)
    for batch in current[: run.steps - sum(map(len, earlier))] if run.plan_of(len(earlier)).uses_forget else []:
        seen[batch] = True
    return seen


def _pass_of_each_step(run: Run, epoch: int, batches: Batches) -> list[Pass]:
    """Return no pass for an epoch of a user's method, whose use of each batch is not known."""
    forget_size = len(np.unique(np.concatenate(batches))) if run.sequence else run.sizes.forget_train
    sizes = run.spec.batch_size, forget_size, run.sizes.retain_train_total - run.sizes.retain_train
    return [within for within in run.plan_of(epoch).passes for _ in range(within.steps(*sizes))]


def statistics_share(run: Run, scores: Scores, visits: Sequence[Visit]) -> np.ndarray:
    """Return each sample's share in the running statistics: a forward pass k passes ago has m (1 − m)ᵏ."""
    taken = [
        step
        for epoch, batches in enumerate(epochs(run, scores, visits))
        for step in zip(_pass_of_each_step(run, epoch, batches), batches, strict=False)
    ][: run.steps]
    spec, shares = run.spec, np.zeros(len(scores.values))
    retain_batch_size = max((len(batch) for _, batch in taken), default=0)
    later_passes = 0
    for within, batch in reversed(taken):
        in_same_pass = retain_batch_size if within.uses_retain and within.shared else 0
        size = spec.batch_size if within.over == "both" else len(batch) + in_same_pass
        if within.uses_forget and len(batch):
            shares[batch] += spec.bn_momentum * (1 - spec.bn_momentum) ** later_passes / size
        later_passes += 1 if within.shared else within.batch_count
    return shares


def rank_correlations(scored: Sequence[Scores]) -> pd.DataFrame:
    """Return Spearman's coefficient between each two proxies."""
    values = pd.DataFrame({catalog.label("proxy", scores.proxy): scores.values for scores in scored})
    return values.rank().corr()


def evenly_ranked(scores: Scores, rungs: int) -> list[tuple[int, float]]:
    """Return samples at evenly spaced ranks, from the lowest score to the highest, with their scores."""
    ranks = np.unique(np.linspace(0, len(scores.values) - 1, rungs).round().astype(int))
    picks = ascending_positions(np.array(scores.values))[ranks]
    return [(scores.samples[index], scores.values[index]) for index in picks]


def template(scores: Scores, files: Sequence[str]) -> pd.DataFrame:
    """Return the score download, which `--scores` reads back."""
    table = pd.DataFrame({"sample": scores.samples, "score": scores.values})
    return table.assign(file=[files[sample] for sample in scores.samples]) if files else table
