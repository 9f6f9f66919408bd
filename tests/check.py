"""Every check, the same here and in CI: `python tests/check.py`. Further arguments go to pytest."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from explorer.jobs.supervision import ALLOCATOR

# As in a worker: threads that spin while they wait, and fresh pages for every tensor, would add two thirds to an audit.
os.environ |= ALLOCATOR | {"OMP_NUM_THREADS": "1"}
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
