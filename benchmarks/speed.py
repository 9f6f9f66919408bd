"""The explorer against plain PyTorch: `python benchmarks/speed.py [SHARE] [--device cuda] [--dataset digits]`.

By default it is CIFAR-10 with ResNet-18 at 64 px. SHARE (default 0.08 on a CPU, else 1) scales every split alike, so
the ratios are those of the full data. Each side has a process of its own, the explorer's with the worker's settings.
They take turns at each piece of work, round after round, because a shared machine's speed wanders; the medians are
compared. With `--match`, the work is instead the whole answer at equal forgetting, once, in processor seconds. With
`--beside`, an older commit's sides take their turns too.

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

from explorer.engine import scoring
from explorer.engine.runtime import devices
from explorer.engine.runtime.precision import configured, supports_bfloat16
from explorer.engine.samples import Samples
from explorer.engine.search.trials import find_learning_rate
from explorer.engine.setup import Setup, make_setup
from explorer.engine.splits import make_splits
from explorer.engine.unlearning import Unlearning
from explorer.jobs.supervision import WORKER_ENVIRONMENT
from explorer.jobs.workspaces import Workspace, Workspaces
from explorer.parsing import options
from explorer.pieces.order import ORDERS
from explorer.records.searches import Search
from explorer.spec.comparison import RunSpec
from explorer.spec.recipes import SampleSizes
from explorer.steps import finish
from explorer.store import weights
from explorer.tasks.images import zoo
from explorer.tasks.images.task import IMAGES

Works = dict[str, Callable[[str], object]]  # each is given an order
TARGET = 50
_parser = argparse.ArgumentParser(description=__doc__)
_parser.add_argument("share", type=float, nargs="?")
_parser.add_argument("--device", default="cpu")
_parser.add_argument("--dataset", choices=["cifar10", "digits"], default="cifar10")
_parser.add_argument("--recipe", default="standard")
_parser.add_argument("--match", action="store_true")
_parser.add_argument("--beside", metavar="COMMIT")
_parser.add_argument("--side", help=argparse.SUPPRESS)
ASKED = _parser.parse_args()
DEVICE, ON_DIGITS = devices.resolve(ASKED.device), ASKED.dataset == "digits"
SHARE = ASKED.share or (0.08 if DEVICE == devices.CPU and not ON_DIGITS else 1)
SETTINGS = options.resolve(
    {"dataset": ASKED.dataset, "model": "cnn" if ON_DIGITS else "resnet18", "recipe": ASKED.recipe, "epochs": 1}
    | {"batchnorm": "frozen" if ASKED.match else "update"}
).replace(auto_lr=False)


@cache
def workspace(recipe: str = ASKED.recipe) -> Workspace:
    return finish(Workspaces().get(SETTINGS.replace(recipe=recipe), DEVICE))


def scaled_setup(precision: str = "float32") -> Setup:
    data = workspace().original.data
    train, test = (split.stratified(round(SHARE * len(split))) for split in (data.train, data.test))
    limits = SampleSizes(*(round(SHARE * limit) for limit in vars(SETTINGS.sample_sizes).values()))
    splits = make_splits(train, test, data.classes, SETTINGS.forget_set, limits, DEVICE)
    return make_setup(IMAGES, workspace().original.model, splits, precision, workspace().setup.provenance)


def plain_model() -> torch.nn.Module:
    """Return the original model as a user would build it, with dropout before its head."""
    state = workspace().original.model.module.state_dict()
    if ON_DIGITS:
        layers = workspace().original.data.build().module
        layers.load_state_dict(state)
        *trunk, head = layers.children()
        return torch.nn.Sequential(*trunk, torch.nn.Dropout(SETTINGS.dropout), head).to(DEVICE)
    model = timm.create_model("resnet18", num_classes=10, drop_rate=SETTINGS.dropout)
    model.load_state_dict(state)
    return model.to(DEVICE)


def plain() -> Works:
    ours, data, model = scaled_setup().splits, workspace().original.data, plain_model()
    how, forgotten = (
        zoo.make_blueprint(SETTINGS, len(data.classes)).preprocessing,
        SETTINGS.forget_set.test(ours.test.labels),
    )

    def pictures(on_host: Samples, samples: Samples) -> baseline.Pictures:
        return baseline.Pictures(on_host.data[samples.ids].numpy(), samples.labels, how.size, how.mean, how.std)

    splits = [pictures(data.train, part) for part in (ours.forget, ours.retain_sample)]
    splits += [pictures(data.test, part) for part in (ours.test[forgotten], ours.test[~forgotten])]
    made: dict[str, Any] = {}

    def visits(order: str) -> np.ndarray:
        return np.concatenate(ORDERS[order].arrange(made["scores"], SETTINGS.batch_size, 0, 0))

    def ascend(order: str) -> None:
        made["model"] = baseline.ascend(model, splits[0], visits(order), SETTINGS.lr, SETTINGS.batch_size)

    def match(order: str) -> tuple[int, float]:
        within = SETTINGS.task.tolerance(len(splits[0]))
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


def explorer(precision: str) -> Works:
    setup, settings = scaled_setup(precision), SETTINGS.replace(precision=precision)
    made: dict[str, Any] = {}
    known: dict[str, Search] = {}

    def unlearn(spec: RunSpec) -> None:
        unlearning = Unlearning(setup, spec, made["scores"])
        finish(unlearning.fit())
        made["model"] = unlearning.model

    def ascend(order: str) -> None:
        unlearn(settings.replace(order=[order]).runs()[0])

    def match(order: str) -> tuple[int, float | None]:
        """Search, and then run at the rate that was found."""
        (wanted,) = settings.replace(order=[order], match_forget=TARGET).searches()
        guide = known.get(wanted.guide.id) if wanted.guide else None
        known[wanted.id] = search = finish(find_learning_rate(setup, wanted, made["scores"], guide, known))
        unlearn(wanted.run.replace(lr=search.lr))
        return search.made, search.lr

    def original(_: str) -> None:
        """Evaluate the original model, as far as the scores' pass has not done that."""
        setup.original.evaluation = None
        finish(setup.original.evaluate())

    def scores(proxy: str) -> np.ndarray:
        setup.original.forget_predictions = None if proxy == "mc-dropout" else setup.original.forget_predictions
        return finish(scoring.score_original(setup, settings.replace(proxy=proxy)))

    def kernels(order: str) -> float:
        """The share of an ascent that is spent inside the library's convolutions."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            began = time.perf_counter()
            ascend(order)
            took = time.perf_counter() - began
        inside = ("aten::convolution", "aten::convolution_backward")
        return sum(event.cpu_time_total for event in profile.key_averages() if event.key in inside) / 1e6 / took

    return {
        "original": original,
        "kernels": kernels,
        "mc-dropout": lambda _: made.setdefault("scores", scores("mc-dropout")).tolist(),
        "grad-norm": lambda _: scores("grad-norm").tolist(),
        "match": match,
        "ascent": ascend,
        "evaluation": lambda _: list(finish(setup.evaluator.evaluate(made["model"])).as_dict().values()),
    }


def serve(works: Works) -> None:
    """Do each piece of work that is named on stdin, and answer with its time and result."""
    torch.optim.SGD([torch.zeros(1)]).step()
    clock = time.process_time if ASKED.match and DEVICE == devices.CPU else time.perf_counter
    for line in sys.stdin:
        work, order = line.split()
        began = clock()
        result = works[work](order)
        if DEVICE != devices.CPU:
            torch.accelerator.synchronize()
        print(json.dumps([clock() - began, result]), flush=True)


Measured = dict[tuple[str, str], list[Any]]  # by side and work


def start(words: list[str], environment: dict[str, str]) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *words], env=os.environ | environment, stdin=pipe, stdout=pipe, text=True)


def measure(turns: list[tuple[str, str]], tree: Path | None = None) -> tuple[Measured, Measured]:
    """The seconds and the results of each (work, order)."""
    precisions = ["float32", "bfloat16"] if supports_bfloat16(DEVICE) else ["float32"]
    sides = {"plain": start([*sys.argv, "--side", "plain"], {})}
    for name in precisions:
        sides[name] = start([*sys.argv, "--side", name], WORKER_ENVIRONMENT)
        if tree:
            script = [str(tree / "benchmarks" / "speed.py"), str(SHARE), "--side", name]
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
    print(f"{devices.describe(DEVICE)}; {devices.VERSIONS}; {len(results['plain', 'mc-dropout'][0])} samples")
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
    if DEVICE == devices.CPU:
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
    if ASKED.side == "plain":
        serve(plain())
    elif ASKED.side:
        with configured(DEVICE, ASKED.side):
            serve(explorer(ASKED.side))
    else:
        workspace("quick")
        with older.scratch_home("data", "bases"), older.tree(ASKED.beside) if ASKED.beside else nullcontext() as tree:
            if ASKED.recipe != "quick":
                quick = weights.original_path(SETTINGS.replace(recipe="quick").original.id)
                shutil.copy(quick, weights.original_path(SETTINGS.original.id))
            at_equal_forgetting() if ASKED.match else at_one_rate(tree)
