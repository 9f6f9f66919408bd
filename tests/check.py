"""Every check, the same here and in CI: `python tests/check.py`. Further arguments go to pytest."""

import subprocess
import sys
import sysconfig
from pathlib import Path

CHECKS = [
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    ["lint-imports"],
    ["pytest", "--numprocesses", "2", "--dist", "worksteal", *sys.argv[1:]],
]

for tool, *arguments in CHECKS:
    if status := subprocess.call(
        [Path(sysconfig.get_path("scripts"), tool), *arguments], cwd=Path(__file__).parents[1]
    ):
        sys.exit(status)
