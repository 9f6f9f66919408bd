"""A table of things on offer, by name, which can also describe what a caller gave to the Python API."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
NOTEBOOK = "notebook:"  # before the name of a model, loss or order that was given to the Python API


class Registry(dict[str, T]):
    """Looking up a `notebook:` name gives a description of it, but such names are never listed."""

    def __init__(self, describe: Callable[[str], T]) -> None:
        self.describe = describe

    def __missing__(self, name: str) -> T:
        if not name.startswith(NOTEBOOK):
            raise KeyError(name)
        return self.describe(name.removeprefix(NOTEBOOK))
