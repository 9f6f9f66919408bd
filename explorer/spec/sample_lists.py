"""Lists of samples to forget, kept so that a run outlives the user's file. A spec holds a list's name."""

import json
from pathlib import Path

from explorer.errors import UserError
from explorer.paths import atomic, home
from explorer.spec.identity import digest

FORMAT = 1


def path(name: str) -> Path:
    return home("own") / f"{name}.rows-v{FORMAT}.json"


def save(rows: list[int]) -> str:
    name = digest(rows)
    with atomic(path(name)) as scratch:
        scratch.write_text(json.dumps(rows), encoding="utf-8")
    return name


def load(name: str) -> list[int]:
    if not path(name).exists():
        raise UserError("The list of samples to forget is not on this machine. Give its file again.")
    return json.loads(path(name).read_bytes())
