"""Each forget sample's fate: when it was visited, when it was lost, and what it is called now."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd

from explorer.analysis import series
from explorer.data import sources
from explorer.records import Cast, Frame, Run, Scores, Visit
from explorer.store import library

MOST_PICTURES = 5000  # on one wall
MOST_WALLS = 6


@dataclass(frozen=True)
class Fates:
    run: Run
    cast: Cast
    frames: list[Frame]
    visits: list[Visit]

    @property
    def steps(self) -> list[int]:
        return [frame.step for frame in self.frames]

    @cached_property
    def starts(self) -> list[int]:
        """The steps taken before each epoch."""
        return [0, *accumulate(self.run.schedule)][:-1]

    def turns(self, visit: Visit) -> np.ndarray:
        """For each forget sample, its batch in an epoch, counted from 1; 0 if it has none."""
        turns = np.zeros(len(self.cast.samples), int)
        if self.run.spec.alpha < 1:
            places = np.searchsorted(self.cast.samples, np.concatenate(visit.batches))
            turns[places] = np.repeat(np.arange(len(visit.batches)) + 1, list(map(len, visit.batches)))
        return turns

    @cached_property
    def position(self) -> np.ndarray:
        """In the order of first visits. Those of a request that has not begun come last."""
        rows = dict.fromkeys([*(row for visit in self.visits for batch in visit.batches for row in batch)])
        return np.argsort([*(rows | dict.fromkeys(self.cast.samples))])

    @cached_property
    def visited_at(self) -> np.ndarray:
        """The step of each sample's first visit, or NaN."""
        first = np.full(len(self.cast.samples), np.nan)
        for visit in self.visits:
            turns = self.turns(visit)
            first = np.fmin(first, np.where(turns, self.starts[visit.epoch] + turns, np.nan))
        return np.where(first <= self.run.steps, first, np.nan)

    @cached_property
    def forgotten_at(self) -> np.ndarray:
        """The first measured step from which each stays wrong, or NaN. One not followed is measured at the ends."""
        cast, labels = self.cast, np.array(self.cast.labels)
        since = np.where(cast.first != labels, 0, np.nan)

        def measured(step: int, who: np.ndarray, predicted: Sequence[int]) -> None:
            since[who] = np.where(predicted != labels[who], np.fmin(since[who], step), np.nan)

        for frame in self.frames[1:]:
            measured(frame.step, np.array(cast.followed), frame.predicted)
        if cast.last:
            measured(self.run.steps, np.arange(len(labels)), cast.last)
        return since

    def table(self, scores: Scores | None, files: Sequence[str] = ()) -> pd.DataFrame:
        """A row for each forget sample, in visiting order."""
        cast, names = self.cast, np.array(self.run.classes, object)
        columns = {
            "order": self.run.spec.order,
            "seed": self.run.spec.seed,
            "sample": cast.samples,
            "file": [files[row] for row in cast.samples] if files else None,
            "proxy": scores and scores.proxy,
            "score": scores.values if scores else np.nan,
            "position": self.position,
            "label": cast.labels,
            "final_prediction": cast.last,
            "forgotten_at": pd.array(self.forgotten_at, "Int64"),
            "visited_at": pd.array(self.visited_at, "Int64"),
            "followed": np.isin(np.arange(len(cast.samples)), cast.followed),
            "label_name": names[cast.labels],
            "final_prediction_name": names[cast.last] if cast.last else None,
        }
        return pd.DataFrame({"run": self.run.id} | columns).sort_values("position", ignore_index=True)

    def timing(self) -> tuple[int, int]:
        """Of the followed samples that the run lost: how many, and how many were gone before their first visit."""
        lost, visited = (each[self.cast.followed] for each in (self.forgotten_at, self.visited_at))
        return int((lost > 0).sum()), int(((lost > 0) & ~(lost >= visited)).sum())

    def destinations(self) -> pd.DataFrame:
        """By step and class: the percentage of followed samples that are wrongly taken for it."""
        labels, classes = np.array(self.cast.labels)[self.cast.followed], len(self.run.classes)
        called = np.array([frame.predicted for frame in self.frames])
        counts = [np.bincount(row[row != labels], minlength=classes) for row in called]
        return 100 * pd.DataFrame(counts, self.steps) / len(labels)

    def damage(self) -> pd.DataFrame:
        """By step and retained class: the change in accuracy on its live samples, in points."""
        kept, counts = pd.DataFrame([frame.kept for frame in self.frames], self.steps), pd.Series(self.cast.live_counts)
        return (100 * (kept - kept.iloc[0]) / counts).loc[:, counts > 0]


def gathered(
    runs: Sequence[Run], casts: dict[str, Cast], frames: Sequence[Frame], visits: Sequence[Visit]
) -> list[Fates]:
    """Of the runs that have been recorded."""
    own = {run.id: [frame for frame in frames if frame.run == run.id] for run in runs}
    return [
        Fates(run, casts[run.id], own[run.id], [visit for visit in visits if visit.run == run.id])
        for run in runs
        if run.id in casts and own[run.id]
    ]


def of(runs: Sequence[Run]) -> list[Fates]:
    ids = [run.id for run in runs]
    return gathered(runs, library.casts(ids), library.frames(ids), library.visits(ids))


def stored_table(fates: Sequence[Fates]) -> pd.DataFrame:
    """Of several runs, with the scores and file names that this machine has."""
    tables = []
    for each in fates:
        images = sources.of_run(each.run.spec.dataset, each.run.provenance.fingerprint)
        tables.append(each.table(library.scores_beside(each.run), images.train_files if images else ()))
    return series.with_settings(pd.concat(tables), [each.run for each in fates])


def side_by_side(runs: Sequence[Run], latest: bool = False) -> dict[str, Run]:
    """One seed of each series that has the first sorted run's base and forget set, by its label."""

    def stage(run: Run) -> tuple[object, ...]:
        return run.provenance.base, run.provenance.fingerprint, run.spec.forget_set.at_once, run.spec.precision

    lead = series.lead(runs[::-1] if latest else runs)
    groups = series.group([run for run in runs if stage(run) == stage(lead)])[:MOST_WALLS]
    return {each.label: next((r for r in each.runs if r.draw == lead.draw), each.runs[0]) for each in groups}


def shared_map(fates: Sequence[Fates]) -> tuple[np.ndarray, float]:
    """The two axes that keep most of all steps and runs, and the share of squared distance that they keep.

    Distances are from the centre of the base's features.
    """
    drawn = [frame for each in fates for frame in each.frames if frame.places]
    stacked = np.concatenate([places(frame, fates[0].cast) for frame in drawn])
    values, vectors = np.linalg.eigh(stacked.T @ stacked)
    axes = vectors[:, :-3:-1]
    share = min(1.0, values[-2:].sum() / (sum(frame.spread for frame in drawn) or 1))
    return axes * np.sign(axes[abs(axes).argmax(0), [0, 1]]), float(share)


def places(frame: Frame, cast: Cast) -> np.ndarray:
    return frame.unit * np.reshape(frame.places, (len(cast.mapped) + len(cast.bystanders), -1))
