"""The explorer against plain PyTorch on CIFAR-10 with ResNet-18 at 64 px: `python benchmarks/speed.py [SHARE]`.

SHARE (default 0.08) scales every split alike, so the ratios are those of the full data. Each side has a process of its
own, the explorer's with the worker's allocator settings. They take turns at each piece of work, round after round,
because a shared machine's speed wanders; the medians are compared.
"""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import baseline
import numpy as np
import pandas as pd
import timm
import torch
from scipy.stats import spearmanr

from explorer.engine import devices, proxies, runs
from explorer.engine.ascent import Ascent
from explorer.engine.inputs import Samples
from explorer.engine.problem import Problem
from explorer.jobs.setups import Setups
from explorer.jobs.supervision import ALLOCATOR
from explorer.spec import options
from explorer.spec.orders import ORDERS
from explorer.spec.recipes import SampleSizes, sample_sizes
from explorer.tasks import finish

Works = dict[str, Callable[[str], object]]  # each is given an order
SETTINGS = options.resolve({"dataset": "cifar10", "model": "resnet18", "recipe": "standard"})
SETUP = finish(Setups().get(SETTINGS, torch.device("cpu")))


def problem(share: float, precision: str = "float32") -> Problem:
    train, test = (
        split.stratified(round(share * len(split))) for split in (SETUP.materials.train, SETUP.materials.test)
    )
    caps = SampleSizes(*(round(share * cap) for cap in vars(sample_sizes(SETTINGS.model)).values()))
    classes, provenance = SETUP.materials.classes, SETUP.problem.provenance
    return Problem(SETUP.base.model, train, test, classes, SETTINGS.forget_set, precision, caps, provenance)


def plain(share: float) -> Works:
    task, how = problem(share), SETUP.materials.plan.preprocessing
    model = timm.create_model("resnet18", num_classes=10, drop_rate=SETTINGS.dropout)
    model.load_state_dict(SETUP.base.model.state_dict())

    def pictures(samples: Samples) -> baseline.Pictures:
        return baseline.Pictures(samples.inputs[samples.ids].numpy(), samples.labels, how.size, how.mean, how.std)

    forgotten = SETTINGS.forget_set.test(task.test.labels)
    splits = [pictures(part) for part in (task.forget, task.retain, task.test[forgotten], task.test[~forgotten])]
    made: dict[str, Any] = {}

    def ascend(order: str) -> None:
        visits = np.concatenate(ORDERS[order].arrange(made["scores"], SETTINGS.batch_size, 0, 0))
        made["model"] = baseline.ascend(model, splits[0], visits, SETTINGS.lr, SETTINGS.batch_size)

    return {
        "mc-dropout": lambda _: made.setdefault("scores", baseline.mc_dropout(model, splits[0])).tolist(),
        "grad-norm": lambda _: baseline.gradient_norms(model, splits[0]).tolist(),
        "ascent": ascend,
        "evaluation": lambda _: [baseline.accuracy(made["model"], split) for split in splits],
    }


def explorer(share: float, precision: str) -> Works:
    task, settings = problem(share, precision), SETTINGS.but(precision=precision)
    made: dict[str, Any] = {}

    def ascend(order: str) -> None:
        made["ascent"] = Ascent(task, settings.but(order=[order]).runs()[0], made["scores"])
        finish(runs.climb(made["ascent"], watched=False))

    return {
        "mc-dropout": lambda _: made.setdefault("scores", finish(proxies.mc_dropout(task, settings))).tolist(),
        "grad-norm": lambda _: finish(proxies.grad_norm(task, settings)).tolist(),
        "ascent": ascend,
        "evaluation": lambda _: list(finish(task.evaluate(made["ascent"].model)).four().values()),
    }


def serve(works: Works) -> None:
    """Do each piece of work that is named on stdin, and answer with its time and result."""
    torch.optim.SGD([torch.zeros(1)]).step()
    for line in sys.stdin:
        work, order = line.split()
        began = time.perf_counter()
        result = works[work](order)
        print(json.dumps([time.perf_counter() - began, result]), flush=True)


def main(share: float) -> None:
    sides = {}
    for name in dict.fromkeys(["plain", "float32", devices.fastest_precision(torch.device("cpu"))]):
        environment = dict(os.environ) | ({} if name == "plain" else ALLOCATOR)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        sides[name] = subprocess.Popen([sys.executable, __file__, str(share), name], env=environment, **pipes)
    seconds, results = defaultdict(list), defaultdict(list)
    for order in SETTINGS.order:
        for work in ("mc-dropout", "grad-norm", *("ascent", "evaluation") * 2):
            for name, side in sides.items():
                assert side.stdin and side.stdout
                print(work, order, file=side.stdin, flush=True)
                took, result = json.loads(side.stdout.readline())
                seconds[name, work].append(took)
                results[name, work].append(result)
    times = pd.Series({key: np.median(values) for key, values in seconds.items()}).unstack(0)
    # Scores, three orderings, and the four accuracies of the original and of each ordering.
    times.loc["whole comparison"] = times.loc["mc-dropout"] + 3 * times.loc["ascent"] + 4 * times.loc["evaluation"]
    print(
        f"{devices.describe(torch.device('cpu'))}; {devices.VERSIONS}; {len(results['plain', 'grad-norm'][0])} samples"
    )
    ratios = times.drop(columns="plain").rdiv(times.plain, axis=0)
    print(pd.concat({"seconds": times, "times faster": ratios}, axis=1).round(2).to_string())
    for name in sides:
        print(f"{name}, four accuracies of each order:", np.round(results[name, "evaluation"][::2], 1).tolist())
    for work in ("mc-dropout", "grad-norm"):
        print(f"{work}, rank correlation: {spearmanr(results['plain', work][0], results['float32', work][0])[0]:.3f}")


if __name__ == "__main__":
    fraction = float(sys.argv[1]) if sys.argv[1:] else 0.08
    if sys.argv[2:]:
        serve(plain(fraction) if sys.argv[2] == "plain" else explorer(fraction, sys.argv[2]))
    else:
        main(fraction)
