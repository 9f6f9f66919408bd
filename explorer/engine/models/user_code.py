"""Building a model that a user wrote, from the source that was kept of it."""

import importlib
import inspect
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from explorer.errors import UserError
from explorer.spec import user_models


@contextmanager
def _importable(sources: Mapping[str, str]) -> Iterator[None]:
    """Make some sources importable within a block only, since a worker may meet two versions of one module."""
    tops = {name.split("/")[0].removesuffix(".py") for name in sources}

    def evict() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    with tempfile.TemporaryDirectory() as root:
        for name, text in sources.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text, "utf-8")
        others, arguments, sys.argv = evict(), sys.argv, sys.argv[:1]  # a script may parse them as it is imported
        sys.path.insert(0, root)
        try:
            yield
        finally:
            sys.path.remove(root)
            evict()
            sys.modules |= others
            sys.argv = arguments


def _instantiate(make: Any, classes: int) -> object:
    takes = inspect.signature(make).parameters
    if "num_classes" in takes or any(each.kind == each.VAR_KEYWORD for each in takes.values()):
        try:
            return make(num_classes=classes)
        except TypeError as error:
            if "num_classes" in takes or "num_classes" not in str(error):
                raise
    return make()


def build(name: str, num_classes: int) -> nn.Module:
    own = user_models.load(name)
    if own.installed and user_models.read(f"{own.module}:{own.attribute}").sources != own.sources:
        raise UserError(f"The installed {own.module} has changed since it was registered. Give it to --model again.")
    try:
        with _importable({} if own.installed else own.sources):
            model = _instantiate(getattr(importlib.import_module(own.module), own.attribute), num_classes)
    except (Exception, SystemExit) as error:
        raise UserError(f"{name.partition('@')[0]} could not be built. {type(error).__name__}: {error}") from error
    if not isinstance(model, nn.Module):
        raise UserError(f"{name.partition('@')[0]} gave a {type(model).__name__}, not a torch.nn.Module.")
    return model.cpu()
