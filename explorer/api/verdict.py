"""Whether each order of a comparison differs from Random by more than luck."""

from collections.abc import Sequence

import pandas as pd

from explorer.analysis import matched_forgetting, one_rate
from explorer.pieces.metric import metric_on
from explorer.pieces.order import RANDOM
from explorer.records.runs import Run
from explorer.records.tables import runs_table
from explorer.spec import catalog


def table(runs: Sequence[Run]) -> pd.DataFrame:
    """Return a row for each order but Random. One that cannot be compared with it has no figures."""
    task = runs[0].spec.task
    if (target := runs[0].target) is not None:
        effects = matched_forgetting.verdict(matched_forgetting.curves(runs), target).effects
        differences, measure = [effect.difference for effect in effects], metric_on("retain_test", task).name
    else:
        differences = one_rate.against_random(runs_table(runs))
        measure = metric_on("forget_test" if runs[0].sizes.forget_test else "forget_train", task).name
    by_order, rows = {difference.label: difference for difference in differences if difference.other == RANDOM}, []
    for order in dict.fromkeys(run.spec.order for run in runs if run.spec.order != RANDOM):
        row = {"order": catalog.order_name(order), "measure": measure, "significant": False, "shuffles": 0}
        if gap := by_order.get(order):
            row |= {"difference": gap.mean, "low": gap.mean - gap.margin, "high": gap.mean + gap.margin}
            row |= {"significant": gap.significant, "shuffles": gap.draws}
        rows.append(row)
    return pd.DataFrame(rows, columns=["order", "difference", "low", "high", "significant", "measure", "shuffles"])
