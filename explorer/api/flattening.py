"""Nested records as flat rows, with the same columns whichever of their parts are missing."""

from typing import Any, get_args

from pydantic import BaseModel


def _record_type(annotation: Any) -> type[BaseModel] | None:
    """Return the record's class in `X` or `X | None`."""
    classes = [annotation] if isinstance(annotation, type) else get_args(annotation)
    return next((each for each in classes if isinstance(each, type) and issubclass(each, BaseModel)), None)


def flatten(value: object, annotation: Any, path: str = "") -> dict[str, object]:
    """Return a record's values by their paths, such as `mia.auc.original.low`. All of a missing part is None."""
    parts: list[tuple[str, object, Any]]
    if isinstance(value, dict):
        parts = [(key, each, type(each)) for key, each in value.items()]
    elif kind := _record_type(annotation):
        parts = [(name, getattr(value, name, None), field.annotation) for name, field in kind.model_fields.items()]
    else:
        return {path: value}
    row: dict[str, object] = {path: None} if value is None else {}
    for name, part, its_type in parts:
        row |= flatten(part, its_type, f"{path}.{name}" if path else name)
    return row
