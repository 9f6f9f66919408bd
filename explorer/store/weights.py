"""Where weights are kept. Bases stay; the final weights of runs live under a cap."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import TypeAdapter
from safetensors import SafetensorError, deserialize, safe_open

from explorer import number_parser
from explorer.errors import UserError
from explorer.paths import atomic, home
from explorer.pieces.metric import Model
from explorer.records.audits import Repeat

FORMAT = 1
DEFAULT_CAP_GB = 2.0
MAX_OWN_GB = 10


def original_path(original_id: str) -> Path:
    return home("bases") / f"{original_id}.safetensors"


def checkpoint_path(original_id: str) -> Path:
    return home("bases") / f"{original_id}.checkpoint-v{FORMAT}"


def run_path(run_id: str, of: Model = "unlearned") -> Path:
    """Return where a run's final model is kept. Its other two are there only while they are exported."""
    return home("weights") / f"{run_id}{'' if of == 'unlearned' else f'-{of}'}.safetensors"


def user_weights_path(digest: str) -> Path:
    return home("own") / f"{digest}.weights"


def present_user_weights(digest: str) -> Path:
    if not (path := user_weights_path(digest)).exists():
        raise UserError("The weights that this run starts from are not on this machine. Give them with --weights.")
    return path


def is_intact(path: Path) -> bool:
    """Return whether a safetensors file is there, and as long as its header says."""
    with suppress(FileNotFoundError, SafetensorError), safe_open(path, "numpy"):
        return True
    return False


def repeat(run_id: str) -> Repeat | None:
    """Return how a run's stored weights compare with those that it ended with, if they come from doing it again."""
    with safe_open(run_path(run_id), "numpy") as file:
        return TypeAdapter(Repeat | None).validate_json(file.metadata().get("repeat", "null"))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


@lru_cache(256)
def _tensors_digest(path: Path, _version: tuple[int, ...]) -> str:
    content, tensors = hashlib.sha256(), dict(deserialize(path.read_bytes()))
    for name in sorted(tensors):
        content.update(tensors[name]["data"])
    return content.hexdigest()[:12]


def tensors_digest(path: Path) -> str | None:
    """Return what `tensors.digest` gives for a safetensors file, without torch. None if it is missing or damaged."""
    with suppress(FileNotFoundError, SafetensorError):
        status = path.stat()
        return _tensors_digest(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    return None


def save_user_weights(path: Path) -> str:
    """Copy a user's weights into the store, so that a run outlives the file. Returns their digest."""
    if path.stat().st_size > MAX_OWN_GB * 1e9:
        raise UserError(f"{path.name} is larger than the limit of {MAX_OWN_GB} GB.")
    digest = file_digest(path)
    with atomic(user_weights_path(digest)) as scratch:
        shutil.copyfile(path, scratch)
    return digest


def trained_on(dataset: str, folder: str) -> list[Path]:
    """Return the files in a folder of the home whose notes name this dataset."""
    paths = []
    for path in home(folder).glob("*.safetensors"):
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
            named = json.loads(notes.get("dataset", "null")) or json.loads(notes.get("run", "{}")).get("dataset")
            paths += [path] if named == dataset else []
    return paths


def cap_gb() -> float:
    setting = os.environ.get("EXPLORER_WEIGHTS_GB", str(DEFAULT_CAP_GB))
    with suppress(ValueError):
        if (cap := float(number_parser.number(setting))) >= 0:
            return cap
    raise UserError(f"EXPLORER_WEIGHTS_GB must be a number of gigabytes, 0 or more, not '{setting}'.")


def prune(cap: float) -> None:
    """Drop the oldest final weights until the rest fit in `cap` gigabytes."""
    with suppress(FileNotFoundError):  # another worker is pruning
        files = sorted(home("weights").glob("*.safetensors"), key=lambda path: path.stat().st_mtime, reverse=True)
        used = 0
        for file in files:
            used += file.stat().st_size
            if used > cap * 1e9:
                file.unlink()
