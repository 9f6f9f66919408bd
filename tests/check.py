"""Every check, the same here and in CI: `python tests/check.py`. Further arguments go to pytest.

The tests marked `slow` come last. So that CI ends within 15 minutes on any two cores, none of them starts after minute
10, unless `--all` is given. With `--quick`, only the linters and the tests that need no browser or large model run.
"""

import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from explorer.jobs.supervision import WORKER_ENVIRONMENT

# As in a worker: threads that spin while they wait, and fresh pages for every tensor, would add two thirds to an audit.
os.environ |= WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
QUICK = ["analysis", "charts", "engine", "spec", "wording"]
DEADLINE = time.time() + 10 * 60


def check(tool, *words):
    status = subprocess.call([Path(sysconfig.get_path("scripts"), tool), *words], cwd=Path(__file__).parents[1])
    if status:
        sys.exit(status)


check("ruff", "check")
check("ruff", "format", "--check")
check("mypy")
check("lint-imports")

arguments = [each for each in sys.argv[1:] if each not in ("--quick", "--all")]
pytest = ["pytest", "--numprocesses", "2", "--dist", "worksteal", *arguments]
if "--quick" in sys.argv:
    check(*pytest, "-m", "not slow", *(f"tests/{folder}" for folder in QUICK))
elif "--all" in sys.argv or arguments:
    check(*pytest)
else:
    check(*pytest, "-m", "not slow")
    if time.time() < DEADLINE:
        check(*pytest, "-m", "slow", f"--start-before={DEADLINE}")
    else:
        print("There was no time for the slow tests. Run them with --all.")
