"""An id says what was computed, and never moves. `tests/released/ids.csv` pins it."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel

ENGINE_VERSION = 1  # raise it when the same spec would give other numbers

# The fields that the first ids spelt out, whatever their values. Never add to them.
_FIRST = {
    *("size", "epochs", "lr", "batch_size", "one_cycle", "flips", "classes", "train_per_class", "test_per_class"),
    *("dataset", "revision", "model", "recipe", "base_seed", "weights", "without_class"),
    *("forget_class", "proxy", "scores", "optimizer", "batchnorm", "bn_momentum", "dropout", "passes"),
    *("ascent_dropout", "precision", "eval_points", "stop_forget", "stop_retain", "order", "seed", "seeds"),
    *("kind", "settings", "pair"),
}


def significant_fields(spec: Any) -> dict[str, Any]:
    """Return a spec's fields.

    A later one counts only away from its default, which must be how things were before it.
    """
    if isinstance(spec, BaseModel):
        defaults = {name: field.default for name, field in type(spec).model_fields.items()}
    elif is_dataclass(spec):
        defaults = {field.name: field.default for field in fields(spec)}
    else:
        raise TypeError(f"{type(spec).__name__} cannot be part of an id")
    values = {name: getattr(spec, name) for name in defaults}
    return {name: value for name, value in values.items() if name in _FIRST or value != defaults[name]}


def digest(*parts: object) -> str:
    """Return a short hash of specs and plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=significant_fields).encode()).hexdigest()[:12]
