"""`torch` and `torch.nn.functional` as `F`, loaded only when an attribute of them is first used."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["F", "torch"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import torch
    from torch.nn import functional as F
else:
    torch, F = _LazyModule("torch"), _LazyModule("torch.nn.functional")
