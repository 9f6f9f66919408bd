"""The unlearning methods. A file of this folder that registers one is found by being here.

Pages read the methods' names and parameters too, so nothing here may load torch on import: see `lazy_torch`.
docs/methods.md gives the sources, and the departures from them.
"""

import importlib
import pkgutil

from explorer.engine.methods.base import (
    METHODS,
    PUBLISHED,
    STEP_MATCHED,
    STEP_MATCHED_VARIANTS,
    Method,
    UserFunction,
    UserLoss,
    method_class,
)
from explorer.engine.methods.phases import Batch, Call, Context, Edit, Epoch, Loss, Pass, Phase, Prepare, Train
from explorer.engine.methods.repair import repair_phases

__all__ = [
    "METHODS",
    "PUBLISHED",
    "STEP_MATCHED",
    "STEP_MATCHED_VARIANTS",
    "Batch",
    "Call",
    "Context",
    "Edit",
    "Epoch",
    "Loss",
    "Method",
    "Pass",
    "Phase",
    "Prepare",
    "Train",
    "UserFunction",
    "UserLoss",
    "method_class",
    "repair_phases",
]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
