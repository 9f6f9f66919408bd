"""Searching for the learning rate that reaches a chosen forget accuracy."""

import math
from collections.abc import Callable
from typing import TypedDict

import numpy as np

from explorer.engine.ascent import Ascent
from explorer.engine.problem import Problem
from explorer.engine.runs import climb
from explorer.spec.settings import RunSpec
from explorer.tasks import Progress, Task, part

MAX_TRIALS = 10
TOLERANCE = 5.0  # points of forget accuracy
STRIDE = 4  # the factor between trials until the target is bracketed


class Trial(TypedDict):
    lr: float
    forget_acc: float | None  # None if it diverged
    retain_acc: float | None


def next_rate(trials: list[Trial], target: float, first: float) -> float | None:
    """Rate 0, then strides from `first` until the target is bracketed, then bisection on a log scale."""
    if not trials:
        return 0.0
    last = trials[-1]["forget_acc"]
    if len(trials) == MAX_TRIALS or (last is not None and abs(last - target) <= TOLERANCE):
        return None
    weak = max((t["lr"] for t in trials if t["forget_acc"] is not None and t["forget_acc"] > target), default=None)
    strong = min((t["lr"] for t in trials if t["forget_acc"] is None or t["forget_acc"] <= target), default=None)
    if weak is None:  # rate 0 already forgets more than was asked
        return None
    rate = (weak * STRIDE or first) if strong is None else (math.sqrt(weak * strong) or strong / STRIDE)
    rounded = float(f"{rate:.3g}")
    return None if rounded in (weak, strong) else rounded


def search(
    problem: Problem, spec: RunSpec, scores: np.ndarray, target: float, report: Callable[[list[Trial]], object]
) -> Task[None]:
    """Try rates, judged on the live sample of the training split, and yield `report` of the trials after each."""
    trials: list[Trial] = []
    while (rate := next_rate(trials, target, spec.lr or 1e-5)) is not None:
        start, end = len(trials) / MAX_TRIALS, (len(trials) + 1) / MAX_TRIALS
        ascent = Ascent(problem, spec.but(lr=rate), scores)
        for event in part(climb(ascent, watched=False), "ascend", start, end):
            if isinstance(event, Progress):
                yield event
        train = yield from part(problem.predict(ascent.model, problem.live_train), "ascend", end, end)
        if ascent.diverged or not train.finite:
            trials.append(Trial(lr=rate, forget_acc=None, retain_acc=None))
        else:
            trials.append(Trial(lr=rate, forget_acc=train.forget.accuracy, retain_acc=train.retain.accuracy))
        yield report(trials)
