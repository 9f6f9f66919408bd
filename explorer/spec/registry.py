"""A table of things on offer, by name, which can also describe what users bring."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
NOTEBOOK = "notebook:"  # before the name of a model, method or order that was given to the Python API
_REGISTERED = r"[\w. -]{1,150}:\w{1,100}@[0-9a-f]{12}"


def is_registered_name(name: str) -> bool:
    """Return whether this is how a spec names a user's code: nets.py:Net@DIGEST."""
    return bool(re.fullmatch(_REGISTERED, name))


class Registry(dict[str, T]):
    """Looking up the name of something that a user brought gives a description of it. Such names are never listed."""

    def __init__(self, describe: Callable[[str], T], describes_code: bool = False) -> None:
        self.describe, self.describes_code = describe, describes_code

    def __missing__(self, name: str) -> T:
        if self.describes_code and is_registered_name(name):
            return self.describe(name)
        if not name.startswith(NOTEBOOK):
            raise KeyError(name)
        return self.describe(name.removeprefix(NOTEBOOK))
