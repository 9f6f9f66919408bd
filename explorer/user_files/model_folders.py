"""Where a user's language model lies. It may be too large to copy, so its name holds a digest of its files."""

import hashlib
import re
from pathlib import Path

from explorer.errors import UserError
from explorer.identity import digest
from explorer.user_files.kept_data import KeptData

FILES = r"[^/]+\.(json|txt|model|jinja|tiktoken|safetensors)|pytorch_model[^/]*\.bin"  # never any code
kept_folders = KeptData("folder", "The folder of this model")


def _contents(folder: Path) -> str:
    digests = {}
    for path in sorted(folder.iterdir()):
        if re.fullmatch(FILES, path.name) and path.is_file():
            with path.open("rb") as file:
                digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(digests)


def kept_name(model: str) -> str | None:
    """Return the digest in a name such as hf:mine@919d0ee003d2."""
    return model.partition("@")[2] or None if model.startswith("hf:") else None


def register(folder: Path) -> str:
    """Note where a model is, and return the name by which settings know it."""
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} has no config.json. Give what save_pretrained wrote, with any adapter merged first.")
    kept_folders.save([str(folder)], name=(contents := _contents(folder)))
    return f"hf:{re.sub(r'[^A-Za-z0-9_.-]', '_', folder.name).lstrip('.-')[:90] or 'model'}@{contents}"


def path_of(model: str) -> Path | None:
    return Path(*kept_folders.load(name)) if (name := kept_name(model)) else None


def unchanged_path_of(model: str) -> Path | None:
    if (folder := path_of(model)) and not (folder.is_dir() and _contents(folder) == kept_name(model)):
        raise UserError(f"The files of {model} have moved or changed. Give their folder again, as hf:FOLDER.")
    return folder
