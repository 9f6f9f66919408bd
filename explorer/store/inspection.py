"""Asking something of code in a process of its own, since it may hang or exit, and needs torch."""

import subprocess
import sys

from explorer.errors import UserError
from explorer.paths import PACKAGE


def _run_module(module: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)


def json_from(module: str, *arguments: str, about: str) -> str:
    """Return the JSON that a module of ours prints last. `about` names the user's code that it runs."""
    process = _run_module(module, *arguments)
    if "UserError: " in process.stderr:
        cause = process.stderr.rpartition("UserError: ")[2].strip()[-600:]
        raise UserError(cause if cause.startswith(about) else f"{about}: {cause}")
    if process.returncode or not process.stdout.rstrip().endswith("}"):
        last_words = process.stderr.strip().rpartition("\n")[2][:300]
        raise UserError(f"{about} ended Python with status {process.returncode} as it was tried. {last_words}".strip())
    return process.stdout.splitlines()[-1]
