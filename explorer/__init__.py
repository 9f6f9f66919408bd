"""Unlearning Explorer. The names in `__all__` are the whole Python API. All else is internal."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from explorer.api import Result, audit, compare, table
    from explorer.api.text import audit_text, compare_text

__all__ = ["Result", "audit", "audit_text", "compare", "compare_text", "table"]


def __getattr__(name: str) -> Any:
    """Import the API on first use. It needs torch, which the web process must not load."""
    if name not in __all__:
        raise AttributeError(f"module 'explorer' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("explorer.api.text" if name.endswith("_text") else "explorer.api"), name)
