"""At one learning rate: does an order end further from the shuffles than luck would put it?"""

import pandas as pd

from explorer.analysis import significance
from explorer.analysis.significance import Difference, Sample
from explorer.pieces.order import ORDERS, RANDOM
from explorer.records.runs import Seeds
from explorer.records.tables import final_forget, final_retain


def samples(table: pd.DataFrame, measure: str = "forget") -> dict[str, Sample]:
    """Return each order's final forget or retain accuracy, from the rows of one setting."""
    done = table[table.status == "done"]
    if measure == "forget":
        values, images = final_forget(done), done.forget_test_n.where(done.forget_test_n > 0, done.forget_train_n)
    else:
        values, images = final_retain(done), done.retain_test_n
    done = done[["order", "base_seed", "seed"]].assign(value=values.to_numpy(float), images=images.to_numpy())
    by_order = {str(order): rows for order, rows in done.dropna(subset="value").groupby("order", sort=False)}
    result = {}
    for order in dict.fromkeys([*ORDERS, *by_order]):
        if (rows := by_order.get(order)) is not None:
            by_seed = {Seeds(row.base_seed, row.seed): row.value for row in rows.itertuples()}
            result[order] = Sample(order, order, by_seed, resolution=100 / rows.images.min())
    return result


def against_random(table: pd.DataFrame, measure: str = "forget") -> list[Difference]:
    by_order = samples(table, measure)
    shuffles = by_order.pop(RANDOM, None)
    differences = (significance.compare(sample, shuffles) for sample in by_order.values() if shuffles)
    return [difference for difference in differences if difference]
