"""Lists of samples to forget, kept so that a run outlives the user's file. A spec holds a list's name."""

import json
from pathlib import Path

from explorer.errors import UserError
from explorer.paths import atomic, home
from explorer.spec.identity import digest

FORMAT = 1


def path(name: str) -> Path:
    return home("own") / f"{name}.rows-v{FORMAT}.json"


def files(name: str) -> list[Path]:
    return [path(name), path(name).with_suffix(".name")]


def described(name: str) -> str:
    """Return the list as it is typed, after the name that its file last had, if that is known."""
    note = path(name).with_suffix(".name")
    return f"{note.read_text('utf-8')} (@{name})" if note.exists() else f"@{name}"


def save(rows: list[int], file_name: str = "") -> str:
    name = digest(rows)
    with atomic(path(name)) as scratch:
        scratch.write_text(json.dumps(rows), encoding="utf-8")
    if file_name:
        path(name).with_suffix(".name").write_text(file_name[:200], "utf-8", "replace")
    return name


def load(name: str) -> list[int]:
    if not path(name).exists():
        raise UserError("The list of samples to forget is not on this machine. Give its file again.")
    return json.loads(path(name).read_bytes())
