"""The files of the home, and their sizes."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from explorer.paths import home

ABANDONED_SECONDS = 600


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Return the files among some paths, and those inside the folders among them."""
    return [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]


def size_of(paths: Iterable[Path]) -> int:
    total = 0
    for file in files_in(paths):
        with suppress(FileNotFoundError):  # a worker may be at work
            total += file.stat().st_size
    return total


def abandoned_scratch_folders() -> list[Path]:
    """Return the half-written files and unpacked archives that killed processes have left behind."""
    folders = [*home().glob("*/.partial-*"), *home("data").glob("*-unpacked-*")]

    def is_idle(folder: Path) -> bool:
        return all(time.time() - path.stat().st_mtime > ABANDONED_SECONDS for path in [folder, *folder.rglob("*")])

    of_older_versions = home("data").glob(".unpacked-*")  # which do not say whose images they hold
    return [*filter(is_idle, folders), *of_older_versions]
