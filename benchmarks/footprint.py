"""Where a comparison's time goes, what recording adds, and the peak memory, in a process like the worker's:

    python benchmarks/footprint.py DATASET MODEL RECIPE [ROUNDS]

The base is fine-tuned first if need be, and then counts towards the peak. Nothing else is stored.
"""

import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import psutil
import torch

from explorer.engine import proxies, runs, sidelines
from explorer.engine.ascent import Ascent
from explorer.engine.problem import Problem
from explorer.jobs import scheduler
from explorer.jobs.setups import Setups
from explorer.jobs.supervision import WORKER_ENVIRONMENT
from explorer.spec import options
from explorer.spec.settings import Comparison
from explorer.tasks import finish


def timed(problem: Problem, settings: Comparison, recorded: bool) -> tuple[float, float]:
    """The seconds of a comparison, and of its steps alone."""
    stepping, step = [], Ascent.step

    def timed_step(ascent: Ascent, number: int) -> None:
        began = time.perf_counter()
        step(ascent, number)
        stepping.append(time.perf_counter() - began)

    with ExitStack() as stack:
        stack.enter_context(patch.object(Ascent, "step", timed_step))
        if not recorded:
            stack.enter_context(patch.object(runs, "MOST_FRAMES", 0))
        began = time.perf_counter()
        finish(runs.compare(problem, settings.runs(), finish(proxies.score(problem, settings))))
    return time.perf_counter() - began, sum(stepping)


def main(dataset: str, model: str, recipe: str, rounds: str = "5") -> None:
    peak = [0]

    def sample_memory() -> None:
        while True:
            peak[0] = max(peak[0], psutil.Process().memory_info().rss)
            time.sleep(0.1)

    threading.Thread(target=sample_memory, daemon=True).start()
    settings = options.resolve({"dataset": dataset, "model": model, "recipe": recipe})
    torch.set_num_threads(used := scheduler.threads(settings.training.size, scheduler.CORES))
    torch.optim.SGD([torch.zeros(1)]).step()
    problem, seconds = finish(Setups().get(settings, torch.device("cpu"))).problem, defaultdict(list)
    finish(problem.original())
    with sidelines.using(scheduler.CORES if used == 1 else 1):
        for recorded in (True, False) * int(rounds):
            seconds[recorded].append(timed(problem, settings, recorded))
    (whole, steps), (bare, _) = (np.median(seconds[recorded], 0) for recorded in (True, False))
    print(
        f"{dataset}, {model}, {recipe}, on {scheduler.CORES} cores: {whole:.1f} s, of which the steps take {steps:.1f} "
        f"s; recording adds {whole / bare - 1:.0%}; peak {peak[0] / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    if WORKER_ENVIRONMENT.items() <= os.environ.items():
        main(*sys.argv[1:])
    else:
        subprocess.run([sys.executable, *sys.argv], env=dict(os.environ) | WORKER_ENVIRONMENT, check=True)
