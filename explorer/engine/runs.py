"""Whole runs: ascent that is watched, stopped and evaluated, several orderings at a time."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
from torch import nn

from explorer.engine import split
from explorer.engine.ascent import Ascent
from explorer.engine.problem import Pair, Problem
from explorer.engine.sidelines import Sideline
from explorer.engine.watching import MOST_FRAMES, MOST_MAPS, Watch, thinned
from explorer.records import ByClass, Point, Run
from explorer.spec.settings import RunSpec
from explorer.tasks import Progress, Task, progress_span

RULE_CHECKS = 16  # in each epoch; fixed, so that watching more often cannot change where a run stops
GPU_BUFFER = 16  # steps between two reads from a GPU


@dataclass(frozen=True)
class Finished:
    run: Run
    model: nn.Module


def _stopping_rule(spec: RunSpec, train: Pair) -> str | None:
    if spec.stop_retain is not None and train.retain.accuracy < spec.stop_retain:
        return "retain floor"
    if spec.stop_forget is not None and train.forget.accuracy <= spec.stop_forget:
        return "forget target"
    return None


def _point(ascent: Ascent, model: nn.Module, step: int, epoch: float, live: Pair) -> Iterator[Point | ByClass]:
    problem, figures = ascent.problem, (live.forget.accuracy, live.retain.accuracy, live.forget.loss, live.retain.loss)
    yield Point(ascent.id, step, epoch, *figures, problem.displacement.sketch(model))
    for label in np.unique(live.forget.labels).tolist() if len(problem.forget_set.classes) > 1 else []:
        yield ByClass(ascent.id, step, label, live.forget[live.forget.labels == label].accuracy)


def climb(ascent: Ascent, watch: Watch | None = None) -> Task[str | None]:
    """Take the steps, yielding them and, if watched, live points and frames. Returns the rule that stopped the run."""
    problem, spec, sideline, rule = ascent.problem, ascent.spec, Sideline(), None
    looks = ascent.marks(spec.eval_points) if watch else set()
    frames = thinned(looks, MOST_FRAMES)
    maps = thinned(frames, MOST_MAPS)

    def look(watch: Watch, step: int, epoch: float, last: bool, model: nn.Module) -> Task[None]:
        done = step / ascent.total
        live = yield from progress_span(problem.live(model), "ascend", done, done)
        if live.finite:
            yield from _point(ascent, model, step, epoch, live)
            if step in frames or last:
                seen = yield from progress_span(watch.see(model), "ascend", done, done)
                yield watch.frame(ascent.id, step, seen, live, step in maps or last)

    checks = set() if spec.stop_forget is None and spec.stop_retain is None else ascent.marks(RULE_CHECKS)
    buffer = 1 if problem.forget.device.type == "cpu" else GPU_BUFFER
    if watch:
        yield from _point(ascent, ascent.model, 0, 0, (yield from problem.opening()))
        yield watch.opening._replace(run=ascent.id)
    places = ((epoch, within, size) for epoch, size in enumerate(ascent.schedule) for within in range(size))
    for step, (epoch, within, size) in enumerate(places, 1):
        if within == 0:
            yield from progress_span(
                ascent.begin(epoch), "ascend", (step - 1) / ascent.total, (step - 1) / ascent.total
            )
        ascent.step(step)
        done = step / ascent.total
        if step % buffer == 0 or step in looks or step in checks or step == ascent.total:
            yield from ascent.read()
        if step in checks and not ascent.diverged:
            train = yield from progress_span(problem.predict(ascent.model, problem.live_train), "ascend", done, done)
            rule = _stopping_rule(spec, train)
        if watch and (step in looks or rule) and not ascent.diverged:
            epochs = (epoch * size + within + 1) / size
            yield from sideline.look(partial(look, watch, step, epochs, bool(rule)), ascent.model)
        if rule or ascent.diverged:
            break
        yield from sideline.collect(leaving=len(looks))
        yield Progress("ascend", done)
    yield from sideline.collect()
    return rule


def _run(problem: Problem, spec: RunSpec, scores: np.ndarray, watch: Watch) -> Task[Finished]:
    original = (yield from problem.original()).evaluation
    run = problem.start(spec, original)
    yield run
    yield watch.cast_of(run.id)
    ascent = Ascent(problem, spec, scores)
    # Shares of the progress bar, counted in images: a step costs about four evaluations of each.
    climbing = spec.epochs * (4 * spec.batches_a_step * len(problem.forget) + spec.eval_points * len(problem.live_test))
    evaluating = len(problem.train) + len(problem.test)
    splitting = 2 * len(problem.test) if problem.footprint.updates_statistics(spec) and spec.lr else 0
    whole = climbing + evaluating + splitting
    climbed, evaluated = climbing / whole, (climbing + evaluating) / whole

    rule = yield from progress_span(climb(ascent, watch), "ascend", 0, climbed)
    outcome: dict[str, object] = {"status": "diverged", "steps": len(ascent.steps)}
    if not ascent.diverged:
        train, test = yield from progress_span(problem.predict_all(ascent.model), "ascend", climbed, evaluated)
        if train.finite and test.finite:
            final = problem.summarize(train, test)
            yield watch.cast_of(run.id, train.forget)
            outcome |= {"status": "done", "final": final, "drift": ascent.steps[-1].drift, "stopped_by": rule}
            if splitting:  # it is a third of the work, and no one need wait for it
                yield run.model_copy(update=outcome | {"split_due": True})
            halves = split.halves(problem.model, ascent.model, problem.held_out, original.held_out(), final.held_out())
            outcome |= yield from progress_span(halves, "ascend", evaluated, 1)
    return Finished(run.model_copy(update=outcome), ascent.model)


def _in_turn(tasks: list[Task[Finished]]) -> Task[None]:
    """Advance whichever run is furthest behind, so that the orderings can be seen to part."""
    progress, seconds = dict.fromkeys(tasks, 0.0), dict.fromkeys(tasks, 0.0)
    with ExitStack() as stack:
        for task in tasks:
            stack.enter_context(closing(task))
        while progress:
            task, began = min(progress, key=progress.__getitem__), time.perf_counter()
            try:
                event = next(task)
            except StopIteration as stop:
                del progress[task]
                event = stop.value
                event.run.seconds = seconds[task]
            seconds[task] += time.perf_counter() - began
            if isinstance(event, Run) and event.final:
                event.seconds = seconds[task]
            if isinstance(event, Progress):
                progress[task] = event.fraction
                event = Progress("ascend", 1 - sum(1 - fraction for fraction in progress.values()) / len(tasks))
            yield event


def compare(problem: Problem, specs: list[RunSpec], scores: np.ndarray) -> Task[None]:
    """Run the orderings one seed at a time. Yields their records, and a Finished for each run."""
    watch = yield from progress_span(Watch(problem).begin(), "ascend", 0, 0)
    done = 0
    for _, same_seed in groupby(specs, key=lambda spec: spec.seed):
        waiting = list(same_seed)
        while waiting:
            together = problem.footprint.together(len(waiting))
            tasks, waiting = [_run(problem, spec, scores, watch) for spec in waiting[:together]], waiting[together:]
            yield from progress_span(_in_turn(tasks), "ascend", done / len(specs), (done + together) / len(specs))
            done += together
