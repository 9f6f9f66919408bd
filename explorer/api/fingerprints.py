"""Telling a caller's functions apart by what they hold, since two may share a name, a decorator or all their code."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np
from torch import Tensor, nn

from explorer.identity import digest
from explorer.store import tensors

MAX_DEPTH, MAX_ITEMS = 8, 1000


def _instructions(code: CodeType) -> tuple[list[object], set[str]]:
    """Return what compiled code does, without the cell or line that it came from, and the names that it uses."""
    parts: list[object] = [code.co_code.hex(), code.co_names]
    names = set(code.co_names)
    for constant in code.co_consts:
        inner, inner_names = _instructions(constant) if isinstance(constant, CodeType) else ([repr(constant)], set())
        parts.append(inner)
        names |= inner_names
    return parts, names


def _parts(thing: object, home: str) -> object:
    """Return what an object is made of. The functions of other modules than the caller's count by their names."""
    if isinstance(thing, FunctionType):
        cells = []
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # its variable has no value yet
                cells.append(cell.cell_contents)
        instructions, names = _instructions(thing.__code__)
        used = {name: thing.__globals__[name] for name in sorted(names & thing.__globals__.keys())}
        is_own = thing.__module__ == home
        return [digest(instructions), cells, thing.__defaults__, thing.__kwdefaults__, used if is_own else {}]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, nn.Module):
        return tensors.digest(thing.state_dict())
    if isinstance(thing, type):
        own = {name: value for name, value in vars(thing).items() if isinstance(value, FunctionType)}
        return [thing.__qualname__, own if thing.__module__ == home else {}]
    if isinstance(thing, ModuleType):
        return thing.__name__
    return [type(thing), getattr(thing, "__dict__", None)]


def _contents(thing: object, home: str, depth: int, seen: set[int]) -> object:
    if thing is None or isinstance(thing, bool | int | float | str | bytes | np.generic):
        return repr(thing)
    if isinstance(thing, Tensor):
        return tensors.digest({"": thing.detach()})
    if isinstance(thing, np.ndarray):
        return digest(thing.tobytes().hex())
    if isinstance(thing, Mapping):
        thing = [*thing.items()]
    if isinstance(thing, set | frozenset):
        thing = sorted(map(repr, thing))
    if isinstance(thing, list | tuple):
        return [_contents(item, home, depth - 1, seen) for item in thing[:MAX_ITEMS]] if depth > 0 else None
    if depth <= 0 or id(thing) in seen:
        return None
    seen.add(id(thing))
    return _contents(_parts(thing, home), home, MAX_DEPTH if isinstance(thing, FunctionType) else depth - 1, seen)


def fingerprint(function: object) -> str:
    """Return a digest of a function's code, defaults and closure, and of the globals that it uses."""
    home = getattr(getattr(function, "func", function), "__module__", "")
    return digest(_contents(function, home, MAX_DEPTH, set()))
