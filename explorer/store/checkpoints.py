"""Users' checkpoints, as people save them. No code in a file is ever run. Only workers import this."""

import argparse
import pathlib
import pickle
import re
import types
import zipfile
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from numpy._core import multiarray
from safetensors.torch import load_file
from torch import Tensor

from explorer.errors import UserError, first_few
from explorer.store.tensors import State

_AGAIN = "Save it again with torch.save(model.state_dict(), FILE)."
_KEYS = ("state_dict", "model_state_dict", "model", "net", "network", "model_state", "weights", "params", "module")
# What training scripts leave beside the weights. All of it is plain data; numpy 1 had other names for its part.
_HARMLESS: list[Any] = [argparse.Namespace, types.SimpleNamespace, np.ndarray, np.dtype]
_HARMLESS += [type(np.dtype(code)) for code in "?bBhHiIlLqQefdUS"]
_HARMLESS += [
    (getattr(multiarray, name), f"numpy.{core}.multiarray.{name}")
    for core in ("core", "_core")
    for name in ("scalar", "_reconstruct")
]
_HARMLESS += [(pathlib.PurePath, f"pathlib{at}.{name}Path") for at in ("", "._local") for name in ("Posix", "Windows")]


def _cause(error: Exception, start: bytes) -> str:
    if needed := re.search(r"GLOBAL (\S+)", str(error)):
        return (
            f"holds more than weights: opening it would run the code of {needed[1][:100]}, as a whole pickled model "
            f"does. {_AGAIN}"
        )
    if "TorchScript" in str(error):
        return f"is a TorchScript program, not a state dict. {_AGAIN}"
    if isinstance(error, pickle.UnpicklingError) and "Unsupported operand 149" in str(error):
        return f"was pickled in a protocol that torch cannot read without running code. {_AGAIN}"
    if start.startswith(b"version https://git-lfs"):
        return "is only a Git LFS pointer to the weights. Fetch them with: git lfs pull"
    if start.startswith((b"PK", b"\x80\x02")) or start[8:9] == b"{":
        return "is cut short or damaged. Copy it again."
    return f"is {'neither safetensors nor a torch checkpoint' if start else 'empty'}. {_AGAIN}"


def _opened(path: pathlib.Path) -> object:
    with path.open("rb") as file:
        start = file.read(32)
    if zipfile.is_zipfile(path) and start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            if not any(name.endswith("data.pkl") for name in archive.namelist()):
                raise UserError(
                    f"The weights file is an archive of {first_few(archive.namelist(), 3)}, not a checkpoint."
                )
    try:
        if start[8:9] == b"{":
            return load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            return torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        raise UserError(f"The weights file {_cause(error, start)}") from error


def _states(held: object, depth: int = 3) -> dict[str, State]:
    """Return the state dicts in a checkpoint, by where they are. A usual key goes before all others."""
    if not isinstance(held, Mapping) or not held:
        return {}
    if all(isinstance(name, str) and isinstance(value, Tensor) for name, value in held.items()):
        return {"": dict(held)}
    inner = {key: _states(value, depth - 1) for key, value in held.items() if depth and isinstance(key, str)}
    usual = [key for key in _KEYS if inner.get(key)][:1]
    return {f"{key} {at}".strip(): state for key in usual or inner for at, state in inner[key].items()}


def read(path: pathlib.Path) -> State:
    found = _states(held := _opened(path))
    if len(found) > 1:
        raise UserError(
            f"The weights file holds several state dicts, under {first_few(list(found))}. Save the one you mean."
        )
    if not found:
        has = f"the keys {first_few(list(held))}" if isinstance(held, Mapping) and held else f"a {type(held).__name__}"
        raise UserError(f"The weights file holds no state dict, only {has}. {_AGAIN}")
    return next(iter(found.values()))


def renamed(state: State, wanted: Collection[str]) -> tuple[State, State]:
    """Return a state dict under a model's own names, if a wrapper's prefix or CIFAR ResNet's other naming is all that
    differs.

    Also returns the `mean` and `std` of a normalizing layer that the model does not have.
    """
    needed = [name for name in wanted if "num_batches_tracked" not in name]
    bare = {re.sub(r"(^|(?<=\.))((module|_orig_mod)\.)+", "", name): tensor for name, tensor in state.items()}
    timms = {
        re.sub(r"(^|(?<=\.))linear\.", "fc.", name).replace(".shortcut.", ".downsample."): t for name, t in bare.items()
    }
    for naming in (state, bare, timms):
        prefixes = [name.removesuffix(needed[0]) for name in naming if f".{name}".endswith(f".{needed[0]}")]
        whole = [prefix for prefix in prefixes if all(prefix + name in naming for name in needed)]
        if len(whole) > 1 and "" not in whole:
            raise UserError(
                f"The weights file holds this model several times, under {first_few(whole)} Save the one you mean."
            )
        if whole:
            prefix = min(whole)
            own = {name.removeprefix(prefix): tensor for name, tensor in naming.items() if name.startswith(prefix)}
            extra = {name for name in naming if name.removeprefix(prefix) not in wanted}
            feeding = {name for name in extra if name.rpartition(".")[2] in ("mean", "std")}
            kept = {name: tensor for name, tensor in own.items() if prefix + name not in feeding}
            return kept, {name.rpartition(".")[2]: naming[name] for name in feeding}
    return bare, {}
