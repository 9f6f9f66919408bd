"""Where things live, and how a file gets there whole."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from explorer.errors import DiskFull

PACKAGE = Path(__file__).resolve().parent
# A checkout has the app beside the package; a wheel has it inside.
APP = PACKAGE.parent if (PACKAGE.parent / "cache" / "paper.csv").exists() else PACKAGE / "_app"
CACHE = APP / "cache"


def home(*parts: str) -> Path:
    """Return a folder of the user's state, created if need be."""
    root = os.environ.get("EXPLORER_HOME") or platformdirs.user_data_dir("unlearning-explorer", appauthor=False)
    folder = Path(root, *parts).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path that takes the place of `path` only if the block succeeds."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            yield Path(scratch, path.name)
            Path(scratch, path.name).replace(path)
    except OSError as error:
        if error.errno != errno.ENOSPC or isinstance(error, DiskFull):
            raise
        raise DiskFull(error.errno, error.strerror, str(path)) from error
