"""An audit as one flat row, with the same columns whichever of its parts are missing."""

from itertools import product
from typing import Any, get_args

from pydantic import BaseModel

from explorer.pieces.metric import MODELS, Figures, metrics_of, run_metrics, table_metrics
from explorer.pieces.task_kinds import TaskKind
from explorer.records.audits import Audit, Similarity


def _record_type(annotation: Any) -> type[BaseModel] | None:
    """Return the record's class in `X` or `X | None`."""
    classes = [annotation] if isinstance(annotation, type) else get_args(annotation)
    return next((kind for kind in classes if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _flatten(value: Any, annotation: Any, path: str, task: TaskKind) -> dict[str, object]:
    kind, row = _record_type(annotation), dict[str, object]({path: None} if value is None else {})
    fields = {name: field.annotation for name, field in kind.model_fields.items()} if kind else {}
    if value is None:
        value = dict.fromkeys([metric.name for metric in run_metrics(task)] if kind is Figures else fields)
    elif not isinstance(value, dict):
        return {path: value}
    for name, part in value.items():
        row |= _flatten(part, Similarity if path == "cka" else fields.get(name), f"{path}.{name}".lstrip("."), task)
    return row


def flatten(audit: Audit) -> dict[str, object]:
    """Return the values of `audit --json` by their paths, such as `mia.auc.original.low`."""
    task = audit.original.task
    paths = [f"table_rows.{model}.{column.key}" for model in MODELS for column in table_metrics(task)]
    for metric, model in product(metrics_of(task), MODELS):
        paths += [*([f"{metric.path(model)}.{part}" for part in metric.parts()] or [metric.path(model)]), *metric.facts]
    row = _flatten(audit.summary(), Audit, "", task)
    return {path: row.get(path) for path in (*row, *paths) if not path.startswith("per_example.samples")}
