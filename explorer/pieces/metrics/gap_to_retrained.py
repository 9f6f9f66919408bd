"""Two ways to sum up how far a model is from the retrained one."""

import math

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import register_metric, table_metrics
from explorer.pieces.task_kinds import IMAGES
from explorer.sampling import are_distinct


@register_metric(
    "tug_of_war", "Tug of war", "", "higher", ("retrained",), position=2, tasks=(IMAGES,), key="tug_of_war.{model}"
)
def tug_of_war(examined: Examined) -> float:
    """The product of 1 − |accuracy gap to the retrained model| over forget-train, retain-train and test."""
    assert examined.retrained
    own, target = (
        [model.forget_train.percent_known, model.retain_train.percent_known, model.test.percent_known]
        for model in (examined, examined.retrained)
    )
    return math.prod(1 - abs(one - other) / 100 for one, other in zip(own, target, strict=True))


@register_metric(
    "average_gap",
    "Average gap",
    "points",
    "lower",
    ("retrained",),
    position=2,
    tasks=(IMAGES,),
    key="average_gap.{model}",
)
def average_gap(examined: Examined) -> float:
    """The mean distance to the retrained model over forget-train, retain-train and retain-test accuracy and MIA
    efficacy. The first and last count only if they tell the original from the retrained model.
    """
    assert examined.retrained
    before, target, samples = examined.original.values, examined.retrained.values, len(examined.forget_train.labels)
    counted = [metric.name for column, metric in table_metrics(IMAGES).items() if column.measures == "damage"]
    for column, metric in table_metrics(IMAGES).items():
        if column.measures == "forgetting" and are_distinct(before[metric.name], target[metric.name], samples):
            counted.append(metric.name)
    return sum(abs(examined.values[name] - target[name]) for name in counted) / len(counted)
