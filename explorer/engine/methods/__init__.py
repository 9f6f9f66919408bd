"""The unlearning methods. Each other file of this folder defines one, and is found by being here.

Pages read the methods' names and parameters too, so nothing here may load torch on import: see `lazy_torch`.
docs/methods.md gives the sources, and the departures from them.
"""

import importlib
import pkgutil

from explorer.engine.methods.base import METHODS, Apply, Batch, Context, Loss, Method, Phase, Train, register

__all__ = ["METHODS", "Apply", "Batch", "Context", "Loss", "Method", "Phase", "Train", "register"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
