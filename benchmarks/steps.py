"""What a step-matched method's step costs beside ascent's: `python benchmarks/steps.py DATASET MODEL [BASE_SEED]`.

The methods take turns, on one thread and by processor time. What is computed once for all orders is left out.
"""

import sys
import time
from collections import defaultdict

import numpy as np
import torch

from explorer.engine.runtime.devices import CPU
from explorer.engine.unlearning import Unlearning
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.pieces.method import STEP_MATCHED, STEP_MATCHED_VARIANTS
from explorer.records.trajectories import Step
from explorer.spec import catalog
from explorer.steps import finish

STEPS = 8
METHODS = [catalog.ASCENT, *STEP_MATCHED_VARIANTS]


def main(dataset: str, model: str, base_seed: str = "0") -> None:
    torch.set_num_threads(1)
    workspaces, seconds = Workspaces(), defaultdict(list)
    given = {"dataset": dataset, "model": model, "base_seed": base_seed, "batchnorm": "frozen", "lr": 1e-7}
    # The second order finds the original's answers for its retain batches, as every later trial and order does.
    for order in ("random", "high-low"):
        steps = {}
        for method in METHODS:
            settings = options.resolve(given | {"method": method, "schedule": STEP_MATCHED, "order": order})
            setup = finish(workspaces.get(settings, CPU)).setup
            events = Unlearning(setup, settings.runs()[0], np.zeros(len(setup.splits.forget))).fit()
            steps[method] = (event for event in events if isinstance(event, Step))
            next(steps[method])
        for _ in range(STEPS):
            for method, taken in steps.items():
                began = time.process_time()
                next(taken)
                seconds[method, order].append(time.process_time() - began)
    for method in METHODS:
        first, later = (np.median(seconds[method, o]) / np.median(seconds["ascent", o]) for o in ("random", "high-low"))
        print(f"{method}: {first:.2f}× in the first order, {later:.2f}× in later ones")


if __name__ == "__main__":
    main(*sys.argv[1:])
