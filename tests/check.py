"""Every check, the same here and in CI: `python tests/check.py`. Further arguments go to pytest.

With `--quick`, only the linters and the tests that need no browser, worker or large model.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from explorer.jobs.supervision import WORKER_ENVIRONMENT

# As in a worker: threads that spin while they wait, and fresh pages for every tensor, would add two thirds to an audit.
os.environ |= WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
QUICK = ["analysis", "charts", "engine", "spec", "wording"]
arguments = [each for each in sys.argv[1:] if each != "--quick"]
arguments += [f"tests/{folder}" for folder in QUICK if "--quick" in sys.argv]
CHECKS = [
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    ["lint-imports"],
    ["pytest", "--numprocesses", "2", "--dist", "worksteal", *arguments],
]

for tool, *words in CHECKS:
    if status := subprocess.call([Path(sysconfig.get_path("scripts"), tool), *words], cwd=Path(__file__).parents[1]):
        sys.exit(status)
