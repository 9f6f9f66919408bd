"""An experiment's runs as lines and heat maps."""

from itertools import product

import pandas as pd

from explorer.pieces.order import HIGH_LOW, LOW_HIGH
from explorer.records.tables import final_forget, final_retain, tasks_of
from explorer.spec import catalog
from explorer.spec.comparison import field_traits
from explorer.spec.origin import Origin
from explorer.spec.settings import SCORED_ONLY, Settings

AXES = ("batch_size", "lr", "forget_class", "proxy", "match_forget", "method", "forget")
_BROADEST = (
    "dataset",
    "model",
    "recipe",
    "method",
    "batchnorm",
    "optimizer",
    "base",
    "precision",
    "forget_class",
    "forget",
)
_OF_A_METHOD = [
    name for name in Settings.model_fields if "method" in field_traits(name).follows or name == "shared_pass"
]
_NARROWEST = ("batch_size", "epochs", "match_forget", "lr")
_ELSEWHERE = (*_BROADEST, *_NARROWEST, *Origin.model_fields, "eval_points")
# Settings that must be fixed before runs are averaged, broadest first.
FIXED = (*_BROADEST, *(name for name in Settings.model_fields if name not in _ELSEWHERE), *_NARROWEST)


def for_each_proxy(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which every proxy has all orders.

    A random order has no proxy, so it is repeated beside each one.
    """
    own, random = SCORED_ONLY, table.proxy.isna()
    proxies = table[~random][own].drop_duplicates()
    if proxies.empty:
        return table
    return pd.concat([table[~random], table[random].drop(columns=own).merge(proxies, how="cross")], ignore_index=True)


def with_named_sets(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its forget sets named.

    Where some runs forget other than one class, `forget` names every run's set, and stands in for the class.
    """
    return table.assign(forget=table.forget_class_name, forget_class=0) if table.forget.notna().any() else table


def pools_originals(table: pd.DataFrame) -> bool:
    """Return whether the bases are repeats of one matched comparison."""
    return bool(table.match_forget.notna().all() and table.base.nunique() == table.base_seed.nunique())


def matched_set_ups(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the runs of each original and optimizer."""
    return [rows for _, rows in table.groupby(["base", "optimizer"], sort=False)]


def values(table: pd.DataFrame, field: str) -> list[object]:
    """Return the values that a setting takes, in catalog or numerical order, with None last."""
    present = table[field].dropna().unique().tolist()
    present.sort(key=lambda value: (catalog.position(field, value), value))
    return [*present, None] if table[field].isna().any() else present


def axes(table: pd.DataFrame) -> list[str]:
    """Return the settings that an experiment varies for one model and optimizer, the one with the most values first."""
    set_up = ["base", "batchnorm", "optimizer", "method"]  # each method brings settings of its own
    counts = table.groupby(set_up)[list(AXES)].nunique().max()
    counts["method"] = table.groupby("base").method.nunique().max()
    given_rates = table[table.match_outcome.isna()].groupby(set_up).lr.nunique()  # one that was found is a result
    counts["lr"] = max(given_rates, default=0)
    return counts[counts > 1].sort_values(ascending=False, kind="stable").index.tolist()


def default_value(table: pd.DataFrame, field: str) -> object:
    """Return the value to show first: the default, a middling number, or the first of a list."""
    present = values(table, field)
    if field in ("clip_norm", "match_forget") and (plain := {"match_forget": 50.0}.get(field)) in present:
        return plain
    return present[(len(present) - 1) // 2 if field in ("batch_size", "lr") else 0]


def follows(table: pd.DataFrame, field: str, axis: str | None) -> bool:
    """Return whether a setting is tied to the axis, as a rate may be to the batch size, or is a result."""
    if field == "lr" and table.match_forget.notna().all():
        return True
    if field == "base":
        return pools_originals(table)
    tied = ("lr", "epochs", *(_OF_A_METHOD if axis == "method" else ()))
    return axis is not None and field in tied and bool((table.groupby(axis)[field].nunique() <= 1).all())


def unaffected(table: pd.DataFrame, field: str, axis: str | None) -> pd.Series:
    """Mark the rows that stay whatever a setting is chosen to be: those of a method that does not vary it."""
    if axis != "method" or field not in ("lr", "epochs", *_OF_A_METHOD):
        return pd.Series(False, table.index)
    return table.groupby(axis)[field].transform("nunique", dropna=False) == 1


def tick_label(table: pd.DataFrame, field: str, value: object) -> str:
    """Return a value as it reads on an axis; a batch size comes with its number of steps."""
    there = table[field] == value
    if field == "forget_class" and there.any():
        return str(table.forget_class_name[there].iloc[0])
    if field == "method" and len(schedules := table.schedule[there].unique()) == 1:
        return catalog.label(field, catalog.method_name(str(value), schedules[0]))
    if field == "batch_size" and len(steps := table.steps[there & (table.status == "done")].unique()) == 1:
        return f"{value} ({steps[0]:,} steps)".replace("(1 steps", "(1 step")
    return catalog.exact_label(field, value)


def summarize_by(table: pd.DataFrame, axis: str) -> pd.DataFrame:
    """Return, for each value of the axis and each order: accuracies over the seeds, and the runs behind them."""
    columns = dict.fromkeys([axis, "order", "seed", "id", "status", "forget_test_n"])
    ends = table[list(columns)].assign(left=final_forget(table), retained=final_retain(table))
    ends = ends.drop_duplicates([axis, "order", "seed"])
    ends = ends.assign(done=ends.status == "done", diverged=ends.status == "diverged")
    summary = ends.groupby([axis, "order"]).agg(
        own=("id", list),
        tested=("forget_test_n", "all"),
        forget=("left", "mean"),
        forget_sd=("left", "std"),
        retain=("retained", "mean"),
        retain_sd=("retained", "std"),
        seeds=("done", "sum"),
        diverged=("diverged", "sum"),
    )
    in_order = product(values(ends, axis), values(ends, "order"))
    summary = summary.loc[[pair for pair in in_order if pair in summary.index]].reset_index(names=["value", "order"])
    ticks = {value: tick_label(table, axis, value) for value in values(ends, axis)}
    return summary.assign(
        tick=summary.value.map(ticks),
        runs=summary.value.map(ends.groupby(axis).id.agg(list)),
        split=summary.tested.map({True: "test", False: "train"}),
        task=tasks_of(table)[0].name,
    )


def gaps(table: pd.DataFrame, axis: str, other: str) -> list[pd.DataFrame]:
    """Return Low → High's forget accuracy minus High → Low's by `axis` and `other`, and each cell's runs."""
    means = table.assign(left=final_forget(table)).groupby(["order", other, axis]).left.mean()
    return [
        cells.unstack()
        .reindex(values(table, other), columns=values(table, axis))
        .rename(
            index=lambda value: tick_label(table, other, value), columns=lambda value: tick_label(table, axis, value)
        )
        for cells in (means[LOW_HIGH] - means[HIGH_LOW], table.groupby([other, axis]).id.agg(list))
    ]
