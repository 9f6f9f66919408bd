"""The explorer against plain PyTorch on CIFAR-10 with ResNet-18 at 64 px: `python benchmarks/speed.py [SHARE]`.

SHARE (default 0.08) scales every split alike, so the ratios are those of the full data. Each side has a process of its
own, the explorer's with the worker's allocator settings. They take turns at each piece of work, round after round,
because a shared machine's speed wanders; the medians are compared. With `--match`, the work is instead the whole answer
at equal forgetting, once, in processor seconds.
"""

import argparse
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

from explorer.engine import devices, proxies, runs, search
from explorer.engine.ascent import Ascent
from explorer.engine.inputs import Samples
from explorer.engine.problem import Problem
from explorer.jobs.setups import Setups
from explorer.jobs.supervision import ALLOCATOR
from explorer.reports import Search, tolerance
from explorer.spec import options
from explorer.spec.orders import ORDERS
from explorer.spec.recipes import SampleSizes, sample_sizes
from explorer.tasks import finish

Works = dict[str, Callable[[str], object]]  # each is given an order
TARGET = 50
_parser = argparse.ArgumentParser(description=__doc__)
_parser.add_argument("share", type=float, nargs="?", default=0.08)
_parser.add_argument("--recipe", default="standard")
_parser.add_argument("--match", action="store_true")
_parser.add_argument("--side", help=argparse.SUPPRESS)
ASKED = _parser.parse_args()
SETTINGS = options.resolve(
    {"dataset": "cifar10", "model": "resnet18", "recipe": ASKED.recipe, "batchnorm": "frozen" if ASKED.match else None}
)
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

    def visits(order: str) -> np.ndarray:
        return np.concatenate(ORDERS[order].arrange(made["scores"], SETTINGS.batch_size, 0, 0))

    def ascend(order: str) -> None:
        made["model"] = baseline.ascend(model, splits[0], visits(order), SETTINGS.lr, SETTINGS.batch_size)

    def match(order: str) -> tuple[int, float]:
        within = tolerance(len(splits[0]))
        made["model"], trials, lr = baseline.bisect(
            model, splits[0], visits(order), SETTINGS.batch_size, TARGET, within
        )
        return trials, lr

    return {
        "mc-dropout": lambda _: made.setdefault("scores", baseline.mc_dropout(model, splits[0])).tolist(),
        "grad-norm": lambda _: baseline.gradient_norms(model, splits[0]).tolist(),
        "match": match,
        "ascent": ascend,
        "evaluation": lambda _: [baseline.accuracy(made["model"], split) for split in splits],
    }


def explorer(share: float, precision: str) -> Works:
    task, settings = problem(share, precision), SETTINGS.but(precision=precision)
    made: dict[str, Any] = {}

    def ascend(order: str) -> None:
        made["ascent"] = Ascent(task, settings.but(order=[order]).runs()[0], made["scores"])
        finish(runs.climb(made["ascent"]))

    known: dict[str, Search] = {}

    def match(order: str) -> tuple[int, float]:
        """The search, and then the run at its rate."""
        (wanted,) = settings.but(order=[order], match_forget=TARGET).searches()
        found = finish(search.find(task, wanted, made["scores"], known))
        made["ascent"] = Ascent(task, wanted.run.but(lr=found.lr), made["scores"])
        finish(runs.climb(made["ascent"]))
        return found.made, made["ascent"].spec.lr

    return {
        "mc-dropout": lambda _: made.setdefault("scores", finish(proxies.mc_dropout(task, settings))).tolist(),
        "grad-norm": lambda _: finish(proxies.grad_norm(task, settings)).tolist(),
        "match": match,
        "ascent": ascend,
        "evaluation": lambda _: list(finish(task.evaluate(made["ascent"].model)).four().values()),
    }


def serve(works: Works) -> None:
    """Do each piece of work that is named on stdin, and answer with its time and result."""
    torch.optim.SGD([torch.zeros(1)]).step()
    clock = time.process_time if ASKED.match else time.perf_counter
    for line in sys.stdin:
        work, order = line.split()
        began = clock()
        result = works[work](order)
        print(json.dumps([clock() - began, result]), flush=True)


Measured = dict[tuple[str, str], list[Any]]  # by side and work


def measure(turns: list[tuple[str, str]]) -> tuple[Measured, Measured]:
    """The seconds and the results of each (work, order)."""
    sides = {}
    for name in dict.fromkeys(["plain", "float32", devices.fastest_precision(torch.device("cpu"))]):
        environment = dict(os.environ) | ({} if name == "plain" else ALLOCATOR)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        sides[name] = subprocess.Popen([sys.executable, *sys.argv, "--side", name], env=environment, **pipes)
    seconds, results = defaultdict(list), defaultdict(list)
    for work, order in turns:
        for name, side in sides.items():
            assert side.stdin and side.stdout
            print(work, order, file=side.stdin, flush=True)
            took, result = json.loads(side.stdout.readline())
            seconds[name, work].append(took)
            results[name, work].append(result)
    print(
        f"{devices.describe(torch.device('cpu'))}; {devices.VERSIONS}; {len(results['plain', 'mc-dropout'][0])} samples"
    )
    return seconds, results


def report(times: pd.DataFrame) -> None:
    ratios = times.drop(columns="plain").rdiv(times.plain, axis=0)
    print(pd.concat({"seconds": times, "times faster": ratios}, axis=1).round(2).to_string())


def at_one_rate() -> None:
    works = ("mc-dropout", "grad-norm", *("ascent", "evaluation") * 2)
    seconds, results = measure([(work, order) for order in SETTINGS.order for work in works])
    times = pd.Series({key: np.median(values) for key, values in seconds.items()}).unstack(0)
    # Scores, three orderings, and the four accuracies of the original and of each ordering.
    times.loc["whole comparison"] = times.loc["mc-dropout"] + 3 * times.loc["ascent"] + 4 * times.loc["evaluation"]
    report(times)
    for name in times:
        print(f"{name}, four accuracies of each order:", np.round(results[name, "evaluation"][::2], 1).tolist())
    for work in ("mc-dropout", "grad-norm"):
        print(f"{work}, rank correlation: {spearmanr(results['plain', work][0], results['float32', work][0])[0]:.3f}")


def at_equal_forgetting() -> None:
    turns = [(work, order) for order in SETTINGS.order for work in ("match", "evaluation")]
    seconds, results = measure([("mc-dropout", SETTINGS.order[0]), *turns])
    times = pd.Series({key: sum(values) for key, values in seconds.items()}).unstack(0)
    times.loc["evaluation"] *= 4 / 3  # and the original's
    times.loc["whole answer"] = times.sum()
    report(times)
    for name in times:
        print(f"{name}, trials and rate of each order: {results[name, 'match']}")
        print(f"{name}, four accuracies of each order:", np.round(results[name, "evaluation"], 1).tolist())


if __name__ == "__main__":
    if ASKED.side:
        serve(plain(ASKED.share) if ASKED.side == "plain" else explorer(ASKED.share, ASKED.side))
    elif ASKED.match:
        at_equal_forgetting()
    else:
        at_one_rate()
