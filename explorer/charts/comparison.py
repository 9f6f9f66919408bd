"""The standard set of trajectory figures, for the Compare page, its download and the Python API."""

from collections.abc import Sequence

import pandas as pd

from explorer.analysis import series, trajectories
from explorer.charts import paths
from explorer.charts.record import Chart
from explorer.records.runs import Run


def figures(
    runs: Sequence[Run], points: pd.DataFrame, steps: pd.DataFrame, x: str = "step", singles: bool = False
) -> dict[str, Chart]:
    groups = series.group(runs)
    curves = trajectories.curves(groups, points)
    result = {"plane": paths.plane(curves, singles, front=True)}
    result |= {measure: paths.over_time(curves, measure, x, singles) for measure in ("forget_acc", "retain_acc")}
    # Sketches of different bases are not in one space.
    if len({run.provenance.base for run in runs}) == 1 and (projected := trajectories.weight_paths(points)):
        result["weight_space"] = paths.weight_space(trajectories.curves(groups, projected[0]), projected[1], singles)
    by_step = trajectories.curves(groups, trajectories.with_epochs(steps, points))
    result |= {measure: paths.over_time(by_step, measure, x, singles) for measure in ("drift", "grad_norm", "loss")}
    losses = {measure: paths.over_time(curves, measure, x, singles) for measure in ("forget_loss", "retain_loss")}
    return result | losses
