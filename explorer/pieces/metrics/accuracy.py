"""Accuracy on each of the four splits."""

from functools import partial

from explorer.pieces.engine_types import PredictionsBySplit
from explorer.pieces.metric import METRICS, SPLITS, Column, Metric, Split
from explorer.pieces.task_kinds import IMAGES

_COLUMNS = {
    "forget_train": Column("forget_acc", "Forget", "forgetting"),
    "retain_train": Column("retain_acc", "Retain", "damage"),
    "retain_test": Column("test_acc", "Test", "damage"),
}


def accuracy(split: Split, predictions: PredictionsBySplit) -> float | None:
    on_split = getattr(predictions, split)
    return on_split.percent_known if len(on_split.labels) else None


for _split in SPLITS:
    _label, _help = _split.replace("_", " ").capitalize(), "The share of that split which the model gets right."
    _measure, _column = partial(accuracy, _split), _COLUMNS.get(_split)
    METRICS.add(
        Metric(_measure, _help, f"{_split}_acc", _label, position=1, tasks=(IMAGES,), split=_split, column=_column)
    )
