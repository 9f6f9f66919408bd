"""Taking the running statistics anew from retain data. No weight changes, so what comes back was never forgotten."""

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import Column, Figures, register_metric, run_metrics
from explorer.pieces.task_kinds import IMAGES
from explorer.steps import Steps


def describe(value: dict[str, float] | None) -> str:
    figures = Figures.model_validate(value) if value else None
    return f"{figures.forget:.1f} / {figures.retain:.1f}" if figures else "no BatchNorm"


@register_metric(
    "recalibrated",
    "Recalibrated forget / retain",
    needs=("model",),
    position=5,
    tasks=(IMAGES,),
    column=Column("recalibrated_acc", "Recal.", read=lambda value: Figures.model_validate(value).forget_train),
    recovers="recalibrating BatchNorm gives",
    key="recalibrated{suffix}",
    parts=lambda: [metric.name for metric in run_metrics(IMAGES)],
    number=lambda value: Figures.model_validate(value).forget,
    describe=describe,
)
def after_recalibration(examined: Examined) -> Steps[dict[str, float | None] | None]:
    """Accuracies after BatchNorm's statistics are taken anew from retain data alone. No weight changes, so whatever
    comes back was never forgotten.
    """
    evaluator = examined.setup.evaluator
    model = yield from examined.model.recalibrated(evaluator.splits.retain_sample, evaluator.precision)
    return (yield from evaluator.evaluate(model)).plain().model_dump() if model else None
