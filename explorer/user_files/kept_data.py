"""Lists of samples, and own scores. Settings hold the name of one."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from explorer.errors import UserError
from explorer.identity import digest
from explorer.paths import atomic, home

FORMAT = 1


@dataclass(frozen=True)
class KeptData:
    kind: str  # in the names of its files
    what: str

    def path(self, name: str) -> Path:
        return home("own") / f"{name}.{self.kind}-v{FORMAT}.json"

    def files(self, name: str) -> list[Path]:
        """Return the data's file, and the one that holds the name which the user's file last had."""
        return [self.path(name), self.path(name).with_suffix(".name")]

    def described(self, name: str) -> str:
        note = self.files(name)[1]
        return f"{note.read_text('utf-8')} (@{name})" if note.exists() else f"@{name}"

    def save(self, content: list[Any], file_name: str = "", name: str = "") -> str:
        path, note = self.files(name := name or digest(content))
        with atomic(path) as scratch:
            scratch.write_text(json.dumps(content), encoding="utf-8")
        if file_name:
            note.write_text(file_name[:200], "utf-8", "replace")
        return name

    def load(self, name: str) -> list[Any]:
        if not self.path(name).exists():
            raise UserError(f"{self.what} is not on this machine. Give its file again.")
        return json.loads(self.path(name).read_bytes())


sample_lists = KeptData("rows", "The list of samples to forget")
order_lists = KeptData("order", "The list of this order")  # first visited first
user_scores = KeptData("scores", "The score file for this forget set")  # pairs of a sample and its score
