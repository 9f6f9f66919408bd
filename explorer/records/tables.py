"""Runs as rows of a table, in which each metric is a column."""

from collections.abc import Iterable
from functools import reduce

import pandas as pd

from explorer.pieces.metric import Split, metrics_on
from explorer.pieces.task_kinds import IMAGES, TASKS, TaskKind, task_of_model
from explorer.records.runs import Run


def runs_table(runs: Iterable[Run]) -> pd.DataFrame:
    """Return one row for each run."""
    return pd.DataFrame([run.row() for run in runs] or None, columns=Run.columns())


def tasks_of(table: pd.DataFrame) -> list[TaskKind]:
    return list(dict.fromkeys(map(task_of_model, table.model.unique()))) or [IMAGES]


def points_for_export(points: pd.DataFrame, task: TaskKind) -> pd.DataFrame:
    """Return evaluations without their sketches, and with the task's own measure under its name."""
    names = {} if task.has_classes else {f"{side}_acc": f"{side}_{task.words.measure}" for side in ("forget", "retain")}
    return points.drop(columns="sketch").rename(columns=names)


def for_export(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the forget set by name, as `Settings.for_export` has it, and only its own tasks' metrics."""
    table = table.drop(columns=list(Run.columns_of(*TASKS) - Run.columns_of(*tasks_of(table))))
    table = table.copy()  # which joins the columns, so that pandas does not warn of adding one
    if table.forget.notna().any():
        table = table.assign(forget_class=table.forget_class.astype("Int64").where(table.forget.isna()))
    return table.assign(forget=table.forget_class_name)


def on_split(table: pd.DataFrame, split: Split, prefix: str = "") -> pd.Series:
    """Return the task's own measure on a split: at the runs' ends or, with a prefix such as `original_`, elsewhere."""
    names = (prefix + metric.name for metric in metrics_on([split], *TASKS))
    first, *others = (table[name].astype(float) for name in names if name in table)
    return reduce(lambda values, other: values.where(values.notna(), other.to_numpy()), others, first)


def final_retain(table: pd.DataFrame) -> pd.Series:
    return on_split(table, "retain_test")


def final_forget(table: pd.DataFrame) -> pd.Series:
    """Return it on the test split or, where samples are forgotten, on those."""
    tested = on_split(table, "forget_test")
    return tested.where(tested.notna(), on_split(table, "forget_train").to_numpy())
