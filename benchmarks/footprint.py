"""Time and peak memory of one comparison, in a process like the worker's:

    python benchmarks/footprint.py DATASET MODEL RECIPE [FORGET_SAMPLES]

The base is fine-tuned first if need be, and then counts towards the peak. Nothing else is stored.
"""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import torch

from explorer.engine import proxies, runs
from explorer.engine.inputs import Samples
from explorer.engine.problem import Pair, Problem
from explorer.jobs import scheduler
from explorer.jobs.setups import Setups
from explorer.jobs.supervision import ALLOCATOR
from explorer.spec import options
from explorer.tasks import Task, finish


def main(dataset: str, model: str, recipe: str, forget_samples: str | None = None) -> None:
    peak, seconds = [0], {"live": 0.0, "final": 0.0}

    def sample_memory() -> None:
        while True:
            peak[0] = max(peak[0], psutil.Process().memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=sample_memory, daemon=True).start()
    settings = options.resolve({"dataset": dataset, "model": model, "recipe": recipe})
    torch.set_num_threads(scheduler.threads(settings.training.size, scheduler.CORES))
    torch.optim.SGD([torch.zeros(1)]).step()
    problem = finish(Setups().get(settings, torch.device("cpu"))).problem
    if forget_samples:
        problem.forget = problem.forget[np.arange(int(forget_samples))]
        problem.train = problem.forget + problem.retain

    def timed_predict(model: torch.nn.Module, samples: Samples, features: bool = False) -> Task[Pair]:
        began = time.perf_counter()
        pair = finish(Problem.predict(problem, model, samples, features))
        seconds["live" if samples is problem.live_test else "final"] += time.perf_counter() - began
        yield from ()
        return pair

    problem.predict = timed_predict  # type: ignore[method-assign]
    began = time.perf_counter()
    finish(runs.compare(problem, settings.runs(), finish(proxies.score(problem, settings))))
    whole = time.perf_counter() - began
    print(
        f"{dataset}, {model}, {recipe}, {len(problem.forget)} forget samples: {whole:.1f} s, of which live evaluation "
        f"{seconds['live'] / whole:.0%} and final evaluation {seconds['final'] / whole:.0%}; peak {peak[0] / 1e9:.2f} "
        "GB"
    )


if __name__ == "__main__":
    if ALLOCATOR.items() <= os.environ.items():
        main(*sys.argv[1:])
    else:
        subprocess.run([sys.executable, *sys.argv], env=dict(os.environ) | ALLOCATOR, check=True)
