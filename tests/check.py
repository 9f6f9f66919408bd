"""Every check, the same here and in CI: `python tests/check.py`. Further arguments go to pytest.

Each test that this machine cannot run is listed with its reason. With `--quick`, only the linters and the tests that
need no browser or large model run.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from explorer.jobs.supervision import WORKER_ENVIRONMENT

# As in a worker: threads that spin while they wait, and fresh pages for every tensor, would add two thirds to an audit.
os.environ |= WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
QUICK = ["analysis", "charts", "engine", "spec", "text", "wording"]


def check(tool, *words):
    status = subprocess.call([Path(sysconfig.get_path("scripts"), tool), *words], cwd=Path(__file__).parents[1])
    if status:
        sys.exit(status)


check("ruff", "check")
check("ruff", "format", "--check")
check("mypy")
check("lint-imports")

arguments = [each for each in sys.argv[1:] if each != "--quick"]
if "--quick" in sys.argv:
    arguments += [f"tests/{folder}" for folder in QUICK]
check("pytest", "--numprocesses", "2", "--dist", "worksteal", "--no-fold-skipped", *arguments)
