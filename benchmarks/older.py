"""What it takes to measure an older commit beside this one."""

import compileall
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from explorer.paths import home
from explorer.store import database


@contextmanager
def tree(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        compileall.compile_dir(folder, quiet=1)
        yield Path(folder)


def end_worker() -> None:
    if worker := database.note("pid-0"):
        (process := psutil.Process(int(worker))).kill()
        psutil.wait_procs([process], timeout=2)
        database.set_note("pid-0", "")


@contextmanager
def scratch_home(*kept: str) -> Iterator[None]:
    """An empty home, but for copies of some folders of the present one. Its worker ends with it."""
    before = home()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["EXPLORER_HOME"]:
        try:
            for name in kept:
                shutil.copytree(before / name, home() / name)
            yield
        finally:
            end_worker()
            os.environ["EXPLORER_HOME"] = str(before)
