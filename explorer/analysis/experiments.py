"""An experiment's runs as lines and heat maps."""

import pandas as pd

from explorer.spec import catalog

AXES = ("batch_size", "lr", "forget_class", "proxy")
# Settings that must be fixed before runs are averaged, broadest first.
FIXED = (
    *(
        "dataset",
        "model",
        "recipe",
        "batchnorm",
        "optimizer",
        "base",
        "precision",
        "forget_class",
        "proxy",
        "scores",
    ),
    *(
        "dropout",
        "passes",
        "ascent_dropout",
        "bn_momentum",
        "stop_forget",
        "stop_retain",
        "batch_size",
        "epochs",
        "lr",
    ),
)


def for_each_proxy(table: pd.DataFrame) -> pd.DataFrame:
    """A random order has no proxy, so it is repeated beside each one."""
    own = ["proxy", "scores", "passes"]
    random = table["order"] == "random"
    proxies = table[~random][own].drop_duplicates()
    if proxies.empty:
        return table
    return pd.concat([table[~random], table[random].drop(columns=own).merge(proxies, how="cross")], ignore_index=True)


def values(table: pd.DataFrame, field: str) -> list[object]:
    """The values that a setting takes, in catalog or numerical order, with None last."""
    present = table[field].dropna().unique().tolist()
    listed = list(catalog.CHOICES.get(field, ()))
    present.sort(key=lambda value: (listed.index(value) if value in listed else len(listed), value))
    return present + [None] * bool(table[field].isna().any())


def axes(table: pd.DataFrame) -> list[str]:
    """The settings that an experiment varies for one model and optimizer, the one with the most values first."""
    counts = table.groupby(["base", "batchnorm", "optimizer"])[list(AXES)].nunique().max()
    return counts[counts > 1].sort_values(ascending=False, kind="stable").index.tolist()


def usual(table: pd.DataFrame, field: str) -> object:
    """The value to show first: a middling number, or the first of a list."""
    present = values(table, field)
    return present[(len(present) - 1) // 2 if field in ("batch_size", "lr") else 0]


def follows(table: pd.DataFrame, field: str, axis: str) -> bool:
    """Whether a setting is tied to the axis, as a rate may be to the batch size."""
    return field in ("lr", "epochs") and bool((table.groupby(axis)[field].nunique() <= 1).all())


def tick(table: pd.DataFrame, field: str, value: object) -> str:
    """A value as it reads on an axis; a batch size comes with its number of steps."""
    rows = table[table[field] == value]
    if field == "forget_class" and len(rows):
        return str(rows.forget_class_name.iloc[0])
    if field == "batch_size" and rows.steps[rows.status == "done"].nunique() == 1:
        return f"{value} ({rows.steps[rows.status == 'done'].iloc[0]:,} steps)".replace("(1 steps", "(1 step")
    return "off" if value is None else catalog.label(field, value)


def along(table: pd.DataFrame, axis: str) -> pd.DataFrame:
    """For each value of the axis and each order: test accuracies over the seeds, and the runs behind them."""
    table = table.drop_duplicates([axis, "order", "seed"])
    rows = [
        {
            "tick": tick(table, axis, value),
            "order": order,
            "forget": runs.forget_test_acc.astype(float).mean(),
            "forget_sd": runs.forget_test_acc.astype(float).std(),
            "retain": runs.retain_test_acc.astype(float).mean(),
            "retain_sd": runs.retain_test_acc.astype(float).std(),
            "seeds": int((runs.status == "done").sum()),
            "diverged": int((runs.status == "diverged").sum()),
            "runs": at_value.id.tolist(),
        }
        for value in values(table, axis)
        for at_value in [table[table[axis] == value]]
        for order in catalog.ORDERS
        for runs in [at_value[at_value["order"] == order]]
        if len(runs)
    ]
    return pd.DataFrame(rows)


def gaps(table: pd.DataFrame, axis: str, other: str) -> pd.DataFrame:
    """Forget-test accuracy of Low → High minus High → Low, with `axis` across and `other` down."""
    means = table.astype({"forget_test_acc": float}).groupby(["order", other, axis]).forget_test_acc.mean()
    grid = (means["low-high"] - means["high-low"]).unstack().reindex(values(table, other), columns=values(table, axis))
    return grid.rename(index=lambda value: tick(table, other, value), columns=lambda value: tick(table, axis, value))
