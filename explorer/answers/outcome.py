"""What happened: where the runs end, and how they got there."""

from collections.abc import Sequence

import pandas as pd

from explorer.analysis import sample_history, series, trajectories
from explorer.analysis.batchnorm_ablation import NOTICEABLE
from explorer.answers import order
from explorer.answers.record import Answer, Table, Walls
from explorer.charts import paths
from explorer.records.library import Library
from explorer.records.runs import Run, ids
from explorer.records.trajectories import Point
from explorer.wording import outcome as wording
from explorer.wording import results_table


def curves(library: Library, runs: Sequence[Run], points: pd.DataFrame | None = None) -> list[trajectories.Curve]:
    return trajectories.curves(series.group(runs), library.table(Point, ids(runs)) if points is None else points)


def walls(library: Library, runs: Sequence[Run], play: bool | None = False, latest: bool = False) -> Walls | None:
    """Return walls for those of the runs that can stand side by side and have per-sample outcomes."""
    chosen = sample_history.side_by_side(runs, latest) if runs else {}
    by_run = {history.run.id: history for history in sample_history.load(library, list(chosen.values()))}
    histories = {label: by_run[run.id] for label, run in chosen.items() if run.id in by_run}
    left_out = len(series.group(runs)) - len(chosen) if len(chosen) == sample_history.MAX_WALLS else 0
    return Walls(histories, play, left_out=left_out) if histories else None


def table(runs: Sequence[Run]) -> Table:
    notes = [f"{runs[0].words.measure.capitalize()} in percent.", *results_table.provenance_notes(runs)]
    return Table(results_table.table(runs), results_table.title(runs), notes)


def what_happened(library: Library, runs: Sequence[Run], x: str = "step", each_seed: bool = False) -> Answer:
    """The picture is of forgetting against retaining where the runs do damage, and else of forgetting alone."""
    drawn = curves(library, runs)
    losses = [run.original.retain - run.final.retain for run in runs if run.final]
    picture = [paths.over_time(drawn, "forget_acc", x, each_seed)]
    picture += [paths.plane(drawn, each_seed)] if max(losses, default=0) > NOTICEABLE else []
    return Answer(wording.claim(runs), wording.details(runs), picture, False, [results_table.live_sample(runs)])


def asked_of(library: Library, runs: Sequence[Run]) -> Answer | None:
    """Return the answer about orders, if the runs were made to ask it: with computed orders, or all matched."""
    if any(run.target is None for run in runs) or len(series.set_ups(runs)) > 1:
        return None
    has_orders = len({run.spec.order for run in runs}) > 1 or runs[0].spec.found_order
    return order.does_it_matter(library, runs) if has_orders else None
