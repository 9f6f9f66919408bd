"""A comparison's time, what recording samples adds, and the peak memory, in a process like the worker's:

    python benchmarks/footprint.py DATASET MODEL RECIPE [ROUNDS]

The base is fine-tuned first if need be, and then counts towards the peak. Nothing else is stored.
"""

import time
from collections import defaultdict
from unittest.mock import patch

import numpy as np
import torch
import worker_like

from explorer.api.memory import InMemoryResults
from explorer.engine import callbacks
from explorer.engine.experiment import run_comparison
from explorer.engine.runtime import background
from explorer.engine.runtime.devices import CPU
from explorer.engine.setup import Setup
from explorer.jobs import scheduler
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.spec.comparison import Comparison
from explorer.steps import finish


def timed(setup: Setup, settings: Comparison, recorded: bool) -> float:
    with patch.object(callbacks, "MAX_SNAPSHOTS", callbacks.MAX_SNAPSHOTS if recorded else 0):
        began = time.perf_counter()
        finish(run_comparison(setup, settings, InMemoryResults(setup, settings, {}, {})))
        return time.perf_counter() - began


def main(dataset: str, model: str, recipe: str, rounds: str = "5") -> None:
    settings = options.resolve({"dataset": dataset, "model": model, "recipe": recipe}).replace(auto_lr=False)
    torch.set_num_threads(used := scheduler.threads(settings, scheduler.CORES))
    setup, seconds = finish(Workspaces().get(settings, CPU)).setup, defaultdict(list)
    finish(setup.original.evaluate())
    with background.using_cores(scheduler.CORES if used == 1 else 1):
        for recorded in (True, False) * int(rounds):
            seconds[recorded].append(timed(setup, settings, recorded))
    whole, bare = (np.median(seconds[recorded]) for recorded in (True, False))
    print(
        f"{dataset}, {model}, {recipe}, on {scheduler.CORES} cores: {whole:.1f} s; recording adds "
        f"{whole / bare - 1:.0%}; peak {worker_like.peak_gigabytes():.2f} GB"
    )


if __name__ == "__main__":
    worker_like.run(main)
