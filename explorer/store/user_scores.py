"""Users' own scores, kept so that a run outlives their file. A spec holds the name of a set of them."""

import json
from pathlib import Path

from explorer.errors import UserError
from explorer.paths import atomic, home
from explorer.spec.identity import digest

FORMAT = 1


def path(name: str) -> Path:
    return home("own") / f"{name}.scores-v{FORMAT}.json"


def files(name: str) -> list[Path]:
    return [path(name), path(name).with_suffix(".name")]


def save(scores: dict[int, float], file_name: str = "") -> str:
    """Store scores so that a run outlives the file. Returns the name by which a spec refers to them."""
    name = digest(list(scores.items()))
    with atomic(path(name)) as scratch:
        scratch.write_text(json.dumps(list(scores.items())), encoding="utf-8")
    if file_name:
        path(name).with_suffix(".name").write_text(file_name[:200], "utf-8", "replace")
    return name


def described(name: str) -> str:
    """Describe stored scores by the name that their file last had, if that is known."""
    note = path(name).with_suffix(".name")
    return f"the scores of {note.read_text('utf-8')} ({name})" if note.exists() else f"the kept scores {name}"


def load(name: str, samples: list[int]) -> list[float]:
    scores = dict(json.loads(path(name).read_bytes())) if path(name).exists() else {}
    if list(scores) != samples:
        raise UserError("The score file for this forget set is not on this machine. Give it again.")
    return list(scores.values())
