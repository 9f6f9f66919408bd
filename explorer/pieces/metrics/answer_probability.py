"""A language model's own measure: the probability of the true answers, as TOFU (arXiv 2401.06121) defines it."""

from explorer.pieces.engine_types import PredictionsBySplit
from explorer.pieces.metric import Column, register_metric
from explorer.pieces.task_kinds import TEXT


@register_metric(
    "forget_probability",
    "Forget probability",
    position=1,
    tasks=(TEXT,),
    split="forget_train",
    column=Column("forget_probability", "Forget", "forgetting"),
)
def forget_probability(model: PredictionsBySplit) -> float | None:
    """The probability of a true forget answer, as the geometric mean over its tokens, averaged over the answers."""
    return model.forget_train.percent_known if len(model.forget_train.labels) else None


@register_metric(
    "retain_probability",
    "Retain probability",
    position=1,
    tasks=(TEXT,),
    split="retain_test",
    column=Column("retain_probability", "Retain", "damage"),
)
def retain_probability(model: PredictionsBySplit) -> float:
    """That probability on a fixed sample of the retain answers, which no search looks at."""
    return model.retain_test.percent_known
