"""How much one busy process slows an epoch of ascent on CIFAR-10: `python benchmarks/busy.py`.

With GOMP_SPINCOUNT=300000 it shows OpenMP's own default.
"""

import subprocess
import sys
import time

import numpy as np
import worker_like

from explorer.engine.runtime.devices import CPU
from explorer.engine.unlearning import Unlearning
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.steps import finish


def main() -> None:
    settings = options.resolve({"dataset": "cifar10", "model": "resnet18"})
    setup = finish(Workspaces().get(settings, CPU)).setup

    def epoch() -> float:
        began = time.perf_counter()
        finish(Unlearning(setup, settings.runs()[0], np.zeros(len(setup.splits.forget))).fit())
        return time.perf_counter() - began

    alone = min(epoch(), epoch())
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = epoch()
        finally:
            busy.kill()
    print(f"Alone {alone:.1f} s, beside a busy process {beside:.1f} s: {beside / alone:.1f} times as long")


if __name__ == "__main__":
    worker_like.run(main)
