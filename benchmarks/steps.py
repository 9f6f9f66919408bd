"""What a step of each method costs beside one of ascent: `python benchmarks/steps.py DATASET MODEL [BASE_SEED]`.

The methods take turns, on one thread and by processor time. What is computed once for all orders is left out.
"""

import sys
import time
from collections import defaultdict

import numpy as np
import torch

from explorer.engine.ascent import Ascent
from explorer.jobs.setups import Setups
from explorer.spec import catalog, options
from explorer.tasks import finish

STEPS = 8


def main(dataset: str, model: str, base_seed: str = "0") -> None:
    torch.set_num_threads(1)
    setups, seconds = Setups(), defaultdict(list)
    given = {"dataset": dataset, "model": model, "base_seed": base_seed, "batchnorm": "frozen", "lr": 1e-7}
    # The second order finds the original's answers for its retain batches, as every later trial and order does.
    for order in ("random", "high-low"):
        ascents = {}
        for method in catalog.METHODS:
            settings = options.resolve(given | {"method": method, "order": order})
            problem = finish(setups.get(settings, torch.device("cpu"))).problem
            ascents[method] = Ascent(problem, settings.runs()[0], np.zeros(len(problem.forget)))
            finish(ascents[method].begin(0))
        for step in range(1, STEPS + 1):
            for method, ascent in ascents.items():
                began = time.process_time()
                ascent.step(step)
                seconds[method, order].append(time.process_time() - began)
    for method in catalog.METHODS:
        first, later = (np.median(seconds[method, o]) / np.median(seconds["ascent", o]) for o in ("random", "high-low"))
        print(f"{method}: {first:.2f}× in the first order, {later:.2f}× in later ones")


if __name__ == "__main__":
    main(*sys.argv[1:])
