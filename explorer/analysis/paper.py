"""The figures that the paper reports, and the runs that stand beside them."""

from functools import cache

import pandas as pd

from explorer.analysis.claims import Family
from explorer.paths import CACHE
from explorer.spec import catalog


@cache
def reported(number: int) -> pd.DataFrame:
    rows = pd.read_csv(CACHE / "paper.csv", dtype={"mean": str, "std": str})
    return rows[rows.table == number]


def counterpart(number: int, families: list[Family]) -> Family:
    """Return the runs closest to a table's setup: its data and model, SGD with momentum, updating statistics."""
    first = reported(number).iloc[0]
    batchnorm = "update" if catalog.MODELS[first.model].batchnorm else "frozen"
    wanted = {"dataset": first.dataset, "model": first.model, "optimizer": "sgd-momentum", "batchnorm": batchnorm}
    matches = [family for family in families if family.runs.iloc[0][list(wanted)].to_dict() == wanted]
    return max(matches, key=lambda family: (family.runs.recipe.iloc[0] == "paper", len(family.table)))
