"""Reading and writing weights. Only workers import this, since it needs torch."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from explorer import identity
from explorer.errors import UserError
from explorer.paths import atomic
from explorer.store.weights import FORMAT

State = dict[str, Tensor]


def digest(state: State) -> str:
    content = hashlib.sha256()
    for name in sorted(state):
        content.update(state[name].detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()[:12]


def original_digest(state: State, adjustments: Sequence[str]) -> str:
    """Return what identifies an original model. The same weights are another model if they are read another way."""
    return identity.digest(digest(state), list(adjustments)) if adjustments else digest(state)


def save(path: Path, state: State, notes: dict[str, Any]) -> None:
    """Write a safetensors file whose metadata holds each note as JSON."""
    metadata = {name: json.dumps(value) for name, value in (notes | {"explorer_format": FORMAT}).items()}
    with atomic(path) as scratch:
        on_the_host = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()}
        save_file(on_the_host, scratch, metadata)


def load(path: Path) -> tuple[State, dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            notes = {name: json.loads(value) for name, value in file.metadata().items()}
    except SafetensorError as error:
        path.unlink()
        raise UserError(
            f"The stored weights {path.name} were cut short or damaged, and have been removed. "
            "Finished runs are intact; ask again and the weights will be made anew."
        ) from error
    if notes["explorer_format"] > FORMAT:
        raise UserError(f"{path.name} was written by a newer version of Unlearning Explorer. Upgrade to open it.")
    return load_file(path), notes
