"""Runs as rows of a table, in which each metric is a column."""

from collections.abc import Iterable

import pandas as pd

from explorer.pieces.metric import Split, metric_on
from explorer.records.runs import Run


def runs_table(runs: Iterable[Run]) -> pd.DataFrame:
    """Return one row for each run."""
    return pd.DataFrame([run.row() for run in runs] or None, columns=Run.columns())


def for_export(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the forget set by name, as `Settings.for_export` has it."""
    if table.forget.notna().any():
        table = table.assign(forget_class=table.forget_class.astype("Int64").where(table.forget.isna()))
    return table.assign(forget=table.forget_class_name)


def on_split(table: pd.DataFrame, split: Split, prefix: str = "") -> pd.Series:
    """Return the task's own measure on a split: at the runs' ends or, with a prefix such as `original_`, elsewhere."""
    return table[prefix + metric_on(split).name].astype(float)


def final_retain(table: pd.DataFrame) -> pd.Series:
    return on_split(table, "retain_test")


def final_forget(table: pd.DataFrame) -> pd.Series:
    """Return it on the test split or, where samples are forgotten, on those."""
    tested = on_split(table, "forget_test")
    return tested.where(tested.notna(), on_split(table, "forget_train").to_numpy())
