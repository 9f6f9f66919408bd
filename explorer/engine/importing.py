"""Importing a user's model or function, from the source that was kept of it.

`python -m explorer.engine.importing KIND NAME` checks a function's arguments, and prints a method's parameters.
"""

import importlib
import inspect
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from explorer.errors import UserError
from explorer.pieces import signatures
from explorer.user_files import user_code
from explorer.user_files.user_code import KEPT_CODE, user_models

if TYPE_CHECKING:
    from torch import nn


class Importer:
    """Makes a user's modules importable within blocks only, since a worker may meet two versions of one module."""

    def __init__(self, code: user_code.UserCode) -> None:
        if code.installed and user_code.read(f"{code.module}:{code.attribute}").sources != code.sources:
            raise UserError(f"The installed {code.module} has changed since it was registered. Give its name again.")
        sources = {} if code.installed else code.sources
        self._code, self._folder = code, tempfile.TemporaryDirectory()
        self._packages = {name.split("/")[0].removesuffix(".py") for name in sources}
        self._modules: dict[str, ModuleType] = {}
        for name, text in sources.items():
            Path(self._folder.name, name).parent.mkdir(parents=True, exist_ok=True)
            Path(self._folder.name, name).write_text(text, "utf-8")

    def close(self) -> None:
        self._folder.cleanup()

    def _swap_modules(self) -> None:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._packages]
        incoming, self._modules = self._modules, {name: sys.modules.pop(name) for name in names}
        sys.modules |= incoming

    @contextmanager
    def active(self) -> Iterator[None]:
        arguments, sys.argv = sys.argv, sys.argv[:1]  # a script may parse them as it is imported
        sys.path.insert(0, self._folder.name)
        self._swap_modules()
        try:
            yield
        finally:
            self._swap_modules()
            sys.path.remove(self._folder.name)
            sys.argv = arguments

    def load(self) -> Any:
        return getattr(importlib.import_module(self._code.module), self._code.attribute)


def _instantiate(make: Any, classes: int) -> object:
    takes = inspect.signature(make).parameters
    if "num_classes" in takes or any(parameter.kind == parameter.VAR_KEYWORD for parameter in takes.values()):
        try:
            return make(num_classes=classes)
        except TypeError as error:
            if "num_classes" in takes or "num_classes" not in str(error):
                raise
    return make()


def build(name: str, num_classes: int) -> "nn.Module":
    from torch import nn

    shown = user_code.without_digest(name)
    with closing(Importer(user_models.load(name))) as importer, importer.active():
        try:
            model = _instantiate(importer.load(), num_classes)
        except (Exception, SystemExit) as error:
            raise UserError(f"{shown} could not be built. {type(error).__name__}: {error}") from error
    if not isinstance(model, nn.Module):
        raise UserError(f"{shown} gave a {type(model).__name__}, not a torch.nn.Module.")
    return model.cpu()


def import_function(name: str, importer: Importer) -> Callable[..., object]:
    with importer.active():
        try:
            return importer.load()
        except (Exception, SystemExit) as error:
            shown = user_code.without_digest(name)
            raise UserError(f"{shown} could not be imported. {type(error).__name__}: {error}") from error


@contextmanager
def kept_function(kind: str, name: str) -> Iterator[Callable[..., object]]:
    """Give a user's function, which finds its own modules whenever it is called."""
    with closing(Importer(KEPT_CODE[kind].load(name))) as importer:
        if not callable(function := import_function(name, importer)):
            raise UserError(f"{user_code.without_digest(name)} is no function.")

        @wraps(function, updated=())
        def call(*arguments: object, **keywords: object) -> object:
            with importer.active():
                return function(*arguments, **keywords)

        yield call


if __name__ == "__main__":
    with kept_function(*sys.argv[1:3]) as checked:
        print("\n" + signatures.checked_signature(sys.argv[1], checked).model_dump_json())
