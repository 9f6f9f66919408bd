"""The explorer against plain PyTorch on CIFAR-10 with ResNet-18 at 64 px: `python benchmarks/speed.py [SHARE]`.

SHARE (default 0.08) scales every split alike, so the ratios are those of the full data. Each side has a process of its
own, the explorer's with the worker's allocator settings. They take turns at each piece of work, round after round,
because a shared machine's speed wanders; the medians are compared. With `--match`, the work is instead the whole answer
at equal forgetting, once, in processor seconds. With `--beside`, an older commit's sides take their turns too.

Time does not depend on the weights, so the `quick` base stands in for the `standard` one, which trains far longer.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import baseline
import numpy as np
import older
import pandas as pd
import timm
import torch
from scipy.stats import spearmanr

from explorer.engine import devices, proxies, runs, search
from explorer.engine.ascent import Ascent
from explorer.engine.inputs import Samples
from explorer.engine.precision import supports_bfloat16
from explorer.engine.problem import Problem
from explorer.jobs.setups import Setup, Setups
from explorer.jobs.supervision import WORKER_ENVIRONMENT
from explorer.reports import Search, tolerance
from explorer.spec import options
from explorer.spec.orders import ORDERS
from explorer.spec.recipes import SampleSizes, sample_sizes
from explorer.store import weights
from explorer.tasks import finish

Works = dict[str, Callable[[str], object]]  # each is given an order
TARGET = 50
_parser = argparse.ArgumentParser(description=__doc__)
_parser.add_argument("share", type=float, nargs="?", default=0.08)
_parser.add_argument("--recipe", default="standard")
_parser.add_argument("--match", action="store_true")
_parser.add_argument("--beside", metavar="COMMIT")
_parser.add_argument("--side", help=argparse.SUPPRESS)
ASKED = _parser.parse_args()
SETTINGS = options.resolve(
    {"dataset": "cifar10", "model": "resnet18", "recipe": ASKED.recipe, "batchnorm": "frozen" if ASKED.match else None}
)


@cache
def setup(recipe: str = ASKED.recipe) -> Setup:
    return finish(Setups().get(SETTINGS.replace(recipe=recipe), torch.device("cpu")))


def problem(share: float, precision: str = "float32") -> Problem:
    train, test = (
        split.stratified(round(share * len(split))) for split in (setup().materials.train, setup().materials.test)
    )
    caps = SampleSizes(*(round(share * cap) for cap in vars(sample_sizes(SETTINGS.model)).values()))
    classes, provenance = setup().materials.classes, setup().problem.provenance
    return Problem(setup().base.model, train, test, classes, SETTINGS.forget_set, precision, caps, provenance)


def plain(share: float) -> Works:
    task, how = problem(share), setup().materials.plan.preprocessing
    model = timm.create_model("resnet18", num_classes=10, drop_rate=SETTINGS.dropout)
    model.load_state_dict(setup().base.model.state_dict())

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
    task, settings = problem(share, precision), SETTINGS.replace(precision=precision)
    made: dict[str, Any] = {}

    def ascend(order: str) -> None:
        made["ascent"] = Ascent(task, settings.replace(order=[order]).runs()[0], made["scores"])
        finish(runs.climb(made["ascent"]))

    known: dict[str, Search] = {}

    def match(order: str) -> tuple[int, float]:
        """The search, and then the run at its rate."""
        (wanted,) = settings.replace(order=[order], match_forget=TARGET).searches()
        found = finish(search.find(task, wanted, made["scores"], known))
        made["ascent"] = Ascent(task, wanted.run.replace(lr=found.lr), made["scores"])
        finish(runs.climb(made["ascent"]))
        return found.made, made["ascent"].spec.lr

    def original(_: str) -> None:
        """What is left of it after the scores."""
        task.known, task.known_forget = None, task.known_forget if precision == "float32" else None
        finish(task.original())

    def kernels(order: str) -> float:
        """The share of an ascent that is spent inside the library's convolutions."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            began = time.perf_counter()
            ascend(order)
            took = time.perf_counter() - began
        inside = ("aten::convolution", "aten::convolution_backward")
        return sum(each.cpu_time_total for each in profile.key_averages() if each.key in inside) / 1e6 / took

    return {
        "original": original,
        "kernels": kernels,
        "mc-dropout": lambda _: made.setdefault("scores", finish(proxies.mc_dropout(task, settings))).tolist(),
        "grad-norm": lambda _: finish(proxies.grad_norm(task, settings)).tolist(),
        "match": match,
        "ascent": ascend,
        "evaluation": lambda _: list(finish(task.evaluate(made["ascent"].model)).as_dict().values()),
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


def start(words: list[str], environment: dict[str, str]) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *words], env=os.environ | environment, stdin=pipe, stdout=pipe, text=True)


def measure(turns: list[tuple[str, str]], tree: Path | None = None) -> tuple[Measured, Measured]:
    """The seconds and the results of each (work, order)."""
    precisions = ["float32", "bfloat16"] if supports_bfloat16(torch.device("cpu")) else ["float32"]
    sides = {"plain": start([*sys.argv, "--side", "plain"], {})}
    for name in precisions:
        sides[name] = start([*sys.argv, "--side", name], WORKER_ENVIRONMENT)
        if tree:
            script = [str(tree / "benchmarks" / "speed.py"), str(ASKED.share), name]
            sides[f"{name}, {ASKED.beside}"] = start(script, WORKER_ENVIRONMENT | {"PYTHONPATH": str(tree)})
    seconds, results = defaultdict(list), defaultdict(list)
    for work, order in turns:
        for name, side in sides.items():
            if work in ("original", "kernels") and name not in precisions:
                continue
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


def at_one_rate(tree: Path | None) -> None:
    works = ("mc-dropout", "original", "grad-norm", *("ascent", "evaluation") * 2)
    turns = [(work, order) for order in SETTINGS.order for work in works]
    seconds, results = measure([*turns, ("kernels", SETTINGS.order[0])], tree)
    times = pd.Series({key: np.median(values) for key, values in seconds.items()}).unstack(0)
    times.loc["original"] = times.loc["original"].fillna(times.loc["evaluation"])
    unevaluated = times.loc["mc-dropout"] + 3 * times.loc["ascent"]
    times.loc["whole comparison"] = whole = unevaluated + times.loc["original"] + 3 * times.loc["evaluation"]
    report(times.drop("kernels"))
    print(f"If evaluation cost nothing, float32 would be {whole.plain / unevaluated.float32:.2f} times faster.")
    print(f"Convolution kernels are {results['float32', 'kernels'][0]:.0%} of an ascent.")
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
    else:
        setup("quick")
        with older.scratch_home("data", "bases"), older.tree(ASKED.beside) if ASKED.beside else nullcontext() as tree:
            if ASKED.recipe != "quick":
                shutil.copy(*(weights.base_path(each.base.id) for each in (SETTINGS.replace(recipe="quick"), SETTINGS)))
            at_equal_forgetting() if ASKED.match else at_one_rate(tree)
