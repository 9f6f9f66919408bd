"""Finding runs in a table by their settings."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from explorer.data import classes, datasets
from explorer.pieces.order import LOW_HIGH
from explorer.records.runs import FINAL, Run
from explorer.spec import catalog
from explorer.spec.comparison import TUNED, Comparison, field_traits
from explorer.spec.settings import SCORED_ONLY, Settings

# Data copy, base seed, precision and the number of evaluations have none: a shipped run stands for its settings
# whatever those were.
_WEIGHTS = {name: field_traits(name).distance for name in Settings.model_fields if field_traits(name).distance}


def equal(column: pd.Series, value: object) -> pd.Series:
    return column.isna() if value is None else column == value


def where(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """Return rows with these values. A row without a proxy, as a random order is, goes with any."""
    keep = pd.Series(True, table.index)
    for field, value in values.items():
        keep &= equal(table[field], value) | (table.proxy.isna() if field in SCORED_ONLY else False)
    return table[keep]


def renumbered(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return runs with their classes numbered as in the settings' copy of the data.

    A class that it lacks matches none.
    """
    info = datasets.describe(settings.dataset, settings.revision)
    if info.fingerprint is None:  # still to be downloaded, in the published order
        return table
    here = table.forget_class_name.map({label: index for index, label in enumerate(info.classes)})
    here = here.fillna(table.forget_class + len(info.classes)).astype(int)
    is_one_class_here = (table.dataset == settings.dataset) & table.forget.isna()
    return table.assign(forget_class=here.where(is_one_class_here, table.forget_class))


def local_forget_name(run: Run) -> str:
    """Return how to ask for a shipped run's forget set on this machine: by name, if the data here has that name."""
    if run.spec.forget:
        return run.forget_text
    info = datasets.describe(run.spec.dataset)
    is_named_here = run.forget_name in info.classes
    return run.forget_name if is_named_here else classes.unambiguous_index(info, run.spec.forget_class)


def _distances(table: pd.DataFrame, settings: Comparison) -> pd.DataFrame:
    wanted = settings.replace(order=[LOW_HIGH]).runs()[0]
    same_recipe = [
        recipe for recipe in catalog.RECIPES if settings.replace(recipe=recipe).training == settings.training
    ]
    distances = {}
    for field, weight in _WEIGHTS.items():
        value, column = getattr(wanted, field), table[field]
        differs = ~column.isin(same_recipe) if field == "recipe" else ~equal(column, value)
        if field in SCORED_ONLY:
            differs &= table.proxy.notna()
        ratio = abs(np.log((column.astype(float) + 1e-9) / (value + 1e-9))) if weight == 1 else 1
        distances[field] = weight * ratio * differs
    if settings.searches():  # the rate is then a result
        distances["lr"] = (table.match_outcome.isna() | (equal(table.match_outcome, TUNED) != settings.tuned)) * 1.0
    distances["forget_class"] *= distances["forget"] == 0  # one difference, counted once
    distances["match_forget"] = 3.0 * ~equal(table.match_forget, settings.match_forget)
    return pd.DataFrame(distances)


def with_settings(table: pd.DataFrame, settings: Comparison, free: Collection[str] = ()) -> pd.DataFrame:
    """Return rows of any seed that have these settings but for the `free` ones; one for each order and seed."""
    rows = table[(_distances(table, settings).drop(columns=list(free)) == 0).all(axis=1)]
    rows = rows[rows["order"].isin(settings.order)]
    if not rows.empty:
        rows = rows[rows.base == rows.base.mode().iloc[0]]
    return rows.sort_values("epochs", key=lambda epochs: abs(epochs - settings.epochs), kind="stable").drop_duplicates(
        ["order", "seed"]
    )


def nearest(table: pd.DataFrame, settings: Comparison) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the rows of the closest comparison, and the settings in which it differs from the one asked for."""
    candidates = table[table.proxy.notna()]
    distances = _distances(candidates, settings)
    best = distances.sum(axis=1).idxmin()
    row = {field: None if pd.isna(value) else value for field, value in candidates.loc[best].items()}
    shown = row | dict.fromkeys(("forget_class", "forget"), row["forget_class_name"])
    no_other_search = {"auto_lr": False, "tuned": False} if distances.loc[best, "lr"] else {}
    rate = {"match_forget": row["match_forget"]} | no_other_search
    closest = settings.replace(**{field: row[field] for field in _WEIGHTS}, **rate)
    return with_settings(table, closest), {field: shown[field] for field in distances if distances.loc[best, field]}


def siblings(table: pd.DataFrame, run: Run, free: Collection[str]) -> pd.DataFrame:
    """Return finished runs from the same weights that differ from `run` only in order, seed and `free` settings."""
    fixed = [field for field in Settings.model_fields if field not in (*free, "eval_points", "recipe")]
    values = {field: getattr(run.spec, field) for field in fixed}
    rows = where(table, base=run.provenance.base, **values)
    return rows[rows.status.isin(FINAL)].drop_duplicates(["order", "seed", *free])
