"""Running the trials of a rate search. They look at the forget set's training samples, and at nothing else."""

import math
from contextlib import closing

import numpy as np
from torch import nn

from explorer.engine import rates
from explorer.engine.ascent import Ascent
from explorer.engine.evaluation import Predictions, predict
from explorer.engine.inputs import Samples
from explorer.engine.problem import Problem
from explorer.engine.runs import RULE_CHECKS, climb
from explorer.records import Report, Step
from explorer.reports import Search, Trial, tolerance
from explorer.spec.settings import RateSearch, RunSpec
from explorer.tasks import Progress, Task, progress_span

GLANCE = 48  # forget samples that tell whether a trial has overshot
FIRST_RATE = 1e-5  # if the one given is 0
EXPECTED_TRIALS = 5  # for the progress bar


def _predict(problem: Problem, model: nn.Module, samples: Samples) -> Task[Predictions]:
    return progress_span(predict(model, samples, problem.footprint.chunk, problem.precision), "search", 1, 1)


def _judged(lr: float, seen: Predictions) -> Trial:
    if not np.isfinite(seen.margins).all():
        return Trial(lr=lr)
    margins = np.quantile(seen.margins, np.linspace(1, 0, rates.QUANTILES)).round(4)
    return Trial(lr=lr, forget_acc=seen.accuracy, margins=margins.tolist())


def _overshot(ascent: Ascent, step: Step) -> Task[bool]:
    """Whether the forget set is far gone. It is looked at only once a batch's loss is well past chance."""
    problem = ascent.problem
    if step.loss < 3 * math.log(len(problem.classes)):
        return False
    seen = yield from _predict(problem, ascent.model, problem.forget.stratified(GLANCE))
    return bool(seen.margins.max() < -1)


def trial(problem: Problem, spec: RunSpec, scores: np.ndarray) -> Task[Trial]:
    frozen = not problem.footprint.updates_statistics(spec)
    if frozen and spec.lr == 0:
        return _judged(0, (yield from progress_span(problem.original_forget(), "search", 0, 0)))
    ascent = Ascent(problem, spec, scores)
    # While the statistics update, a class can be lost and come back within an epoch.
    checks = ascent.marks(RULE_CHECKS) - {ascent.total} if frozen else set()
    with closing(progress_span(climb(ascent), "search")) as events:
        for event in events:
            if isinstance(event, Progress):
                yield event
            elif isinstance(event, Step) and event.step in checks and (yield from _overshot(ascent, event)):
                return Trial(lr=spec.lr, share=event.step / ascent.total)
    if ascent.diverged:
        return Trial(lr=spec.lr, share=(len(ascent.steps) + 1) / ascent.total)
    return _judged(spec.lr, (yield from _predict(problem, ascent.model, problem.forget)))


def find(problem: Problem, wanted: RateSearch, scores: np.ndarray, known: dict[str, Search]) -> Task[Search]:
    """Search, starting from the `known` searches of its group, and add to them. Yields a Report after each trial."""
    if (earlier := known.get(wanted.id)) and earlier.outcome:
        return earlier
    spec, frozen = wanted.run, not problem.footprint.updates_statistics(wanted.run)
    tried = {t.lr: t for name, each in known.items() if name.startswith(wanted.family) for t in each.trials}
    others = [each for name, each in known.items() if not name.startswith(wanted.family)]
    search = known[wanted.id] = Search(
        order=spec.order,
        seed=spec.seed,
        target=wanted.target,
        tolerance=tolerance(len(problem.forget)),
        trials=[tried[lr] for lr in sorted(tried)],
        made=earlier.made if earlier else 0,
    )
    while not (found := rates.conclusion(search) if search.trials else None):
        lr = rates.next_rate(search, others, spec.lr or FIRST_RATE) if search.trials else 0
        start, end = (1 - (1 - 1 / EXPECTED_TRIALS) ** made for made in (search.made, search.made + 1))
        search.trials.append(
            (yield from progress_span(trial(problem, spec.replace(lr=lr), scores), "search", start, end))
        )
        search.made += bool(lr or not frozen)
        yield Report(id=wanted.id, body=search.model_dump())
    search.outcome, search.lr = found
    yield Report(id=wanted.id, body=search.model_dump())
    return search
