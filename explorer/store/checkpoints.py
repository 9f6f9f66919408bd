"""Users' checkpoints, as people save them. No code in a file is ever run. Only workers import this."""

import argparse
import json
import pathlib
import pickle
import re
import types
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy._core import multiarray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from explorer.errors import UserError, first_few, unknown
from explorer.store import tensors
from explorer.store.tensors import State

_AGAIN = "Save it again with torch.save(model.state_dict(), FILE)."
# What training scripts leave beside the weights. All of it is plain data; numpy 1 had other names for its part.
_HARMLESS: list[Any] = [argparse.Namespace, types.SimpleNamespace, np.ndarray, np.dtype]
_HARMLESS += [type(np.dtype(code)) for code in "?bBhHiIlLqQefdUS"]
_HARMLESS += [
    (getattr(multiarray, name), f"numpy.{core}.multiarray.{name}")
    for core in ("core", "_core")
    for name in ("scalar", "_reconstruct")
]
_HARMLESS += [(pathlib.PurePath, f"pathlib{at}.{name}Path") for at in ("", "._local") for name in ("Posix", "Windows")]
TOP_LEVEL = "top"  # the key of weights that are under none
# A LightningModule saves the class weights of its loss beside the model's tensors.
_OF_A_LOSS = re.compile(r"(?i)(^|\.)(\w*(criterion|loss)\w*|crit|ce|bce)\.(\w+\.)*\w+$")
_FACTORS = ("_orig", "_mask"), ("_g", "_v"), (".original0", ".original1")


@dataclass(frozen=True)
class Checkpoint:
    """A state dict, and what its file says about the model's inputs and outputs."""

    state: State
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    classes: list[str] | None = None


def _cause(error: Exception, start: bytes) -> str:
    if needed := re.search(r"GLOBAL (\S+)", str(error)):
        return (
            f"holds more than weights: opening it would run the code of {needed[1][:100]}, as a whole pickled model "
            f"does. {_AGAIN}"
        )
    if "not in the zipfile format" in str(error) and start.startswith(b"\x80"):
        return (
            "has the format of before PyTorch 1.6, which this torch opens only by running its code. If you trust it, "
            "save it again with torch.save(torch.load(FILE, weights_only=False), NEW_FILE)."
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
    """Return the state dicts in a checkpoint, by their keys joined with dots."""
    if not isinstance(held, Mapping) or not held:
        return {}
    if all(isinstance(name, str) and isinstance(value, Tensor) for name, value in held.items()):
        return {"": dict(held)}
    inner = {key: _states(value, depth - 1) for key, value in held.items() if depth and isinstance(key, str)}
    return {f"{key}.{at}".strip("."): state for key in inner for at, state in inner[key].items()}


def _facts(held: object, depth: int = 2) -> dict[str, object]:
    """Return what is saved beside the weights, by its innermost key. The outermost of one name wins."""
    entries = vars(held) if isinstance(held, argparse.Namespace | types.SimpleNamespace) else held
    if not isinstance(entries, Mapping):
        return {}
    inner = [_facts(value, depth - 1) for value in entries.values() if depth]
    return {name: value for facts in [*inner, entries] for name, value in facts.items() if isinstance(name, str)}


def _metadata(path: pathlib.Path) -> dict[str, object]:
    """Return a safetensors file's notes that are JSON, as ours are."""
    notes = {}
    with suppress(SafetensorError), safe_open(path, "pt") as file:
        for name, text in (file.metadata() or {}).items():
            with suppress(ValueError):
                notes[name] = json.loads(text)
    return notes


def per_channel(value: object) -> tuple[float, ...] | None:
    """Read a mean or a deviation, as three numbers for pixels from 0 to 1."""
    with suppress(TypeError, ValueError, RuntimeError):
        numbers = torch.as_tensor(value).double().flatten().tolist()
        if len(numbers) in (1, 3) and all(0 <= number <= 255 for number in numbers):
            return tuple(round(number / (255 if max(numbers) > 1 else 1), 6) for number in (numbers * 3)[:3])
    return None


def _class_names(facts: Mapping[str, object]) -> list[str] | None:
    for key in ("classes", "class_names", "class_to_idx", "idx_to_class", "label2id", "id2label"):
        value = facts.get(key)
        with suppress(TypeError, ValueError):
            if isinstance(value, Mapping):
                by_index = {index: name for name, index in value.items()} if key.endswith(("idx", "2id")) else value
                return [str(by_index[index]) for index in sorted(by_index, key=int)]
            if isinstance(value, list | tuple | np.ndarray):
                return list(map(str, value))
    return None


def _with_plain_weights(state: State, wanted: Collection[str]) -> State:
    """Fold pruning's masks and weight norm's factors into the weights, unless the model has them apart too."""
    state = dict(state)
    for first, second in _FACTORS:
        for name in [name for name in state if name.endswith(first) and not any(map(name.endswith, wanted))]:
            stem = name.removesuffix(first)
            if stem + second in state:
                one, other = state.pop(name), state.pop(stem + second)
                if first != "_orig":  # a length and a direction
                    other = other / other.square().sum_to_size(one.shape).sqrt()
                state[stem.replace("parametrizations.", "")] = one * other
    return state


def _fitting(state: State, wanted: Collection[str]) -> dict[str, tuple[State, State]]:
    """Return each copy of a model within a state dict, by its prefix: under the model's names, and what is left."""
    needed = [name for name in wanted if "num_batches_tracked" not in name]
    if not any(map(_OF_A_LOSS.search, wanted)):
        state = {name: tensor for name, tensor in state.items() if not _OF_A_LOSS.search(name)}
    state = _with_plain_weights(state, wanted)
    bare = {re.sub(r"(^|(?<=\.))((module|_orig_mod)\.)+", "", name): tensor for name, tensor in state.items()}
    cifar_names = {
        re.sub(r"(^|(?<=\.))linear\.", "fc.", name).replace(".shortcut.", ".downsample."): t for name, t in bare.items()
    }
    for naming in (state, bare, cifar_names):
        prefixes = [name.removesuffix(needed[0]) for name in naming if f".{name}".endswith(f".{needed[0]}")]
        whole = [prefix for prefix in prefixes if all(prefix + name in naming for name in needed)]
        normalizing = {name: tensor for name, tensor in naming.items() if name.rpartition(".")[2] in ("mean", "std")}
        copies = {}
        for prefix in whole:
            extra = {name: tensor for name, tensor in normalizing.items() if name.removeprefix(prefix) not in wanted}
            inner = tuple(other for other in whole if other != prefix and other.startswith(prefix))
            own = [name for name in naming if name.startswith(prefix) and not name.startswith(inner)]
            copies[prefix] = {name.removeprefix(prefix): naming[name] for name in own if name not in extra}, extra
        if copies:
            return copies
    return {}


def read(path: pathlib.Path, wanted: Collection[str], key: str | None = None) -> Checkpoint:
    """Read the weights for a model whose tensors have the names `wanted`. `key` chooses among several sets of them."""
    states = _states(held := _opened(path))
    if not states:
        has = f"the keys {first_few(list(held))}" if isinstance(held, Mapping) and held else f"a {type(held).__name__}"
        raise UserError(f"The weights file holds no state dict, only {has}. {_AGAIN}")
    copies = {
        f"{at}.{prefix}".strip(".") or TOP_LEVEL: copy
        for at, state in states.items()
        for prefix, copy in _fitting(state, wanted).items()
    }
    if not copies:  # loading the largest will name the layers that do not fit
        return Checkpoint(max(states.values(), key=len))
    chosen = [name for name in copies if key is None or f".{key.strip('.')}." in f".{name}."]
    chosen = [key] if key in chosen else chosen
    if key is not None and not chosen:
        raise unknown("weights key", key, copies)
    if len({tensors.digest(copies[name][0]) for name in chosen}) > 1:
        raise UserError(
            f"The weights file holds this model several times, under {first_few(chosen)}. Choose one with "
            f"--weights-key, as in: --weights-key {chosen[-1]}"
        )
    state, extra = copies[chosen[0]]
    facts = _facts(held) | _facts(_metadata(path)) | {name.rpartition(".")[2]: value for name, value in extra.items()}
    # A model's own `mean` is a layer of it, and says nothing about its inputs.
    mean, std = (per_channel(facts.get(name)) if name not in wanted else None for name in ("mean", "std"))
    return Checkpoint(state, mean, std if std and all(std) else None, _class_names(facts))
