"""What a method's defaults do to each digit: `python benchmarks/defaults.py [METHOD ...]`, on a scratch home.

For Random (seed 0), with nothing else given, it prints forget-train / retain-test accuracy.
"""

import sys

import older
import torch

from explorer.engine.runtime.devices import CPU
from explorer.errors import UserError
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.pieces.method import METHODS
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import comparisons

SHARED = {"order": "random", "eval_points": 1}


def outcome(method: str, digit: int, workspaces: Workspaces) -> str:
    settings = options.resolve(SHARED | {"method": method, "forget_class": digit})
    try:
        finish(execute(Request(settings=settings), workspaces, CPU))
    except UserError:
        return "no rate"
    (run,) = comparisons.results([settings])
    return f"{run.final.forget_train:.0f} / {run.final.retain:.0f}" if run.final else run.status


if __name__ == "__main__":
    torch.set_num_threads(1)
    with older.scratch_home():
        kept = Workspaces()
        for name in sys.argv[1:] or METHODS:
            print(name, *(outcome(name, digit, kept) for digit in range(10)), sep=" | ", flush=True)
