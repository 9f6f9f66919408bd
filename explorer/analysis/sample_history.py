"""Each forget sample's history: when it was visited, when it was lost, and what it is called now."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd

from explorer import sampling
from explorer.analysis import series
from explorer.data import sources
from explorer.records.keyed import Scores
from explorer.records.library import Library
from explorer.records.runs import Run
from explorer.records.trajectories import Snapshot, TrackedSamples, Visit

MAX_PICTURES, MAX_LINES = 5000, 200  # on one wall
MAX_WALLS = 8
LOST_BELOW = 50  # percent of probability, at which an answer counts as lost


@dataclass(frozen=True)
class SampleHistory:
    run: Run
    tracked: TrackedSamples
    snapshots: list[Snapshot]
    visits: list[Visit]

    @property
    def steps(self) -> list[int]:
        return [snapshot.step for snapshot in self.snapshots]

    def thinned(self, frames: int) -> "SampleHistory":
        """Return the same history with at most so many snapshots, among them the first and the last.

        Those with generated answers are kept too.
        """
        kept = np.unique(np.linspace(0, len(self.snapshots) - 1, frames).round().astype(int))
        kept = np.union1d(kept, np.flatnonzero([bool(snapshot.gibberish) for snapshot in self.snapshots]))
        return replace(self, snapshots=[self.snapshots[index] for index in kept])

    def following(self, limit: int) -> "SampleHistory":
        """Return the same history for at most `limit` of the tracked samples, and those on the map."""
        if self.tracked.answers:  # a wall of text has few lines as it is
            return self
        followed = np.array(self.tracked.followed)
        chosen = followed[sampling.stratified(np.array(self.tracked.labels)[followed], limit)]
        kept = np.flatnonzero(np.isin(followed, [*chosen, *self.tracked.mapped]))
        snapshots = [
            snapshot._replace(
                predicted=np.take(snapshot.predicted, kept).tolist(),
                true_class_probability=np.take(snapshot.true_class_probability, kept).tolist(),
            )
            for snapshot in self.snapshots
        ]
        tracked = self.tracked.model_copy(update={"followed": followed[kept].tolist()})
        return replace(self, tracked=tracked, snapshots=snapshots)

    def retain_accuracy(self) -> np.ndarray:
        """Return the accuracy on the live retain samples at each snapshot, in percent."""
        return 100 * np.sum([snapshot.kept for snapshot in self.snapshots], 1) / sum(self.tracked.live_counts)

    @cached_property
    def starts(self) -> list[int]:
        """The steps taken before each epoch."""
        return [0, *accumulate(self.run.epoch_steps)][:-1]

    def visit_in(self, epoch: int) -> Visit | None:
        """Return the forget batches that an epoch steps on, if it has begun and steps on any."""
        begun = [visit for visit in self.visits if visit.epoch <= epoch]
        return begun[-1] if begun and self.run.plan_of(epoch).uses_forget else None

    def turns(self, visit: Visit) -> np.ndarray:
        """Return the step of each forget sample's first batch in a visit, counted from 1, or 0 if it is in none."""
        turns = np.zeros(len(self.tracked.samples), int)
        places = np.searchsorted(self.tracked.samples, np.concatenate(visit.batches))
        steps = np.repeat(np.arange(len(visit.batches)) + 1, list(map(len, visit.batches)))
        visited, first = np.unique(places, return_index=True)
        turns[visited] = steps[first]
        return turns

    @cached_property
    def position(self) -> np.ndarray:
        """Each forget sample's place in the order of first visits. Those of a request that has not begun come last."""
        rows = dict.fromkeys([*(row for visit in self.visits for batch in visit.batches for row in batch)])
        return np.argsort([*(rows | dict.fromkeys(self.tracked.samples))])

    @cached_property
    def visited_at(self) -> np.ndarray:
        """The step of each sample's first visit, or NaN."""
        first = np.full(len(self.tracked.samples), np.nan)
        for epoch, start in enumerate(self.starts):
            if visit := self.visit_in(epoch):
                turns = self.turns(visit)
                first = np.fmin(first, np.where(turns, start + turns, np.nan))
        return np.where(first <= self.run.steps, first, np.nan)

    @cached_property
    def forgotten_at(self) -> np.ndarray:
        """The first measured step from which each stays wrong, or NaN. One not followed is measured at the ends."""
        tracked, labels = self.tracked, np.array(self.tracked.labels)
        since, everyone, ends = np.full(len(labels), np.nan), np.arange(len(labels)), tracked.answers or tracked

        def measured(step: int, who: np.ndarray, values: Sequence[float]) -> None:
            is_lost = np.less(values, LOST_BELOW) if tracked.answers else values != labels[who]
            since[who] = np.where(is_lost, np.fmin(since[who], step), np.nan)

        measured(0, everyone, ends.first)
        for snapshot in self.snapshots[1:]:
            measured(snapshot.step, np.array(tracked.followed), snapshot.predicted or snapshot.true_class_probability)
        if ends.last:
            measured(self.run.steps, everyone, ends.last)
        return since

    def table(self, scores: Scores | None, files: Sequence[str] = ()) -> pd.DataFrame:
        """Return a row for each forget sample, in visiting order."""
        tracked, names = self.tracked, np.array(self.run.classes, object)
        columns = {
            "order": self.run.spec.order,
            "seed": self.run.spec.seed,
            "sample": tracked.samples,
            "file": [files[row] for row in tracked.samples] if files else None,
            "proxy": scores and scores.proxy,
            "score": scores.values if scores else np.nan,
            "position": self.position,
            "label": tracked.labels,
            "final_prediction": tracked.last,
            "forgotten_at": pd.array(self.forgotten_at, "Int64"),
            "visited_at": pd.array(self.visited_at, "Int64"),
            "followed": np.isin(np.arange(len(tracked.samples)), tracked.followed),
            "label_name": names[tracked.labels],
            "final_prediction_name": names[tracked.last] if tracked.last else None,
        }
        if tracked.answers:
            of_images = ("file", "final_prediction")
            columns = {name: values for name, values in columns.items() if not name.startswith(of_images)}
            columns |= {"original_probability": tracked.answers.first, "final_probability": tracked.answers.last}
        return pd.DataFrame({"run": self.run.id} | columns).sort_values("position", ignore_index=True)

    def timing(self) -> tuple[int, int]:
        """Count the tracked samples that the run lost, and those of them that were gone before their first visit."""
        lost, visited = (steps[self.tracked.followed] for steps in (self.forgotten_at, self.visited_at))
        return int((lost > 0).sum()), int(((lost > 0) & ~(lost >= visited)).sum())

    def destinations(self) -> pd.DataFrame:
        """Return, by step and class: the percentage of tracked samples that are wrongly taken for it."""
        labels, classes = np.array(self.tracked.labels)[self.tracked.followed], len(self.run.classes)
        predicted = np.array([snapshot.predicted for snapshot in self.snapshots])
        counts = [np.bincount(row[row != labels], minlength=classes) for row in predicted]
        return 100 * pd.DataFrame(counts, self.steps) / len(labels)

    def damage(self) -> pd.DataFrame:
        """Return, by step and retained class: the change in accuracy on its live samples, in points."""
        kept = pd.DataFrame([snapshot.kept for snapshot in self.snapshots], self.steps)
        counts = pd.Series(self.tracked.live_counts)
        return (100 * (kept - kept.iloc[0]) / counts).loc[:, counts > 0]


def assemble(
    runs: Sequence[Run],
    tracked_by_run: dict[str, TrackedSamples],
    snapshots: Sequence[Snapshot],
    visits: Sequence[Visit],
) -> list[SampleHistory]:
    """Put together the history of each run whose samples were tracked."""
    own = {run.id: [snapshot for snapshot in snapshots if snapshot.run == run.id] for run in runs}
    return [
        SampleHistory(run, tracked_by_run[run.id], own[run.id], [visit for visit in visits if visit.run == run.id])
        for run in runs
        if run.id in tracked_by_run and own[run.id]
    ]


def load(library: Library, runs: Sequence[Run]) -> list[SampleHistory]:
    ids = [run.id for run in runs]
    return assemble(runs, library.tracked_samples(ids), library.rows(Snapshot, ids), library.rows(Visit, ids))


def stored_table(library: Library, histories: Sequence[SampleHistory]) -> pd.DataFrame:
    """Return the samples' table of several runs, with the scores and file names that this machine has."""
    tables = []
    for history in histories:
        found_order = library.found_order(history.run)
        scores = found_order.as_scores() if found_order else library.scores_for_display(history.run)
        table, audit = history.table(scores, sources.file_names(history.run)), library.audit(history.run.id)
        if audit and audit.per_example:
            samples = audit.per_example.samples
            table["per_example_auc"] = table["sample"].map(dict(zip(samples.rows, samples.auc, strict=True)))
        tables.append(table)
    return series.with_settings(pd.concat(tables), [shown.run for shown in histories])


def side_by_side(runs: Sequence[Run], latest: bool = False) -> dict[str, Run]:
    """Return one seed of each series that has the first sorted run's base and forget set, by its label."""

    def stage(run: Run) -> tuple[object, ...]:
        return run.provenance.base, run.provenance.fingerprint, run.spec.forget_set.merged, run.spec.precision

    typical = series.representative(runs[::-1] if latest else runs)
    groups = series.group([run for run in runs if stage(run) == stage(typical)])[:MAX_WALLS]
    return {group.label: next((r for r in group.runs if r.seeds == typical.seeds), group.runs[0]) for group in groups}


def shared_map(histories: Sequence[SampleHistory]) -> tuple[np.ndarray, float]:
    """Return the two axes that keep most of all steps and runs, and the share of squared distance that they keep.

    Distances are from the centre of the original's features.
    """
    drawn = [snapshot for history in histories for snapshot in history.snapshots if snapshot.projection]
    stacked = np.concatenate([projection(snapshot, histories[0].tracked) for snapshot in drawn])
    values, vectors = np.linalg.eigh(stacked.T @ stacked)
    axes = vectors[:, :-3:-1]
    share = min(1.0, values[-2:].sum() / (sum(snapshot.spread for snapshot in drawn) or 1))
    return axes * np.sign(axes[abs(axes).argmax(0), [0, 1]]), float(share)


def projection(snapshot: Snapshot, tracked: TrackedSamples) -> np.ndarray:
    return snapshot.unit * np.reshape(snapshot.projection, (len(tracked.mapped) + len(tracked.retain_samples), -1))
