"""A finished run's final model: from its stored weights or by repeating the run, as its pictures may need too."""

from dataclasses import dataclass

from torch import nn

from explorer.engine import models, runs, split
from explorer.engine.ascent import Ascent
from explorer.engine.evaluation import Predictions
from explorer.engine.watching import Watch
from explorer.errors import UserError
from explorer.jobs.setups import Setup, original, scores
from explorer.records import Run, Snapshot, Visit
from explorer.reports import Repeat
from explorer.spec.settings import Comparison
from explorer.store import local, tensors, weights
from explorer.tasks import Progress, Task, progress_span

MAX_GAP = 2.0  # points by which a repeat may differ in an accuracy, or one sample if that is more


@dataclass(frozen=True)
class Final:
    run: Run
    model: nn.Module
    repeat: Repeat | None = None


def keep(final: Final, setup: Setup) -> None:
    notes = {"run": final.run.summary(), "repeat": final.repeat and final.repeat.model_dump()}
    tensors.save(weights.run_path(final.run.id), final.model.state_dict(), setup.materials.notes() | notes)


def _compared(run: Run, ascent: Ascent) -> Task[tuple[Repeat, Predictions]]:
    """How a repeat differs from the stored run, and what it calls the forget samples."""
    stored = run.final
    assert stored  # see `_restarted`
    train, test = yield from progress_span(ascent.problem.predict_all(ascent.model), "ascend", 1, 1)
    again = ascent.problem.summarize(train, test).as_dict()
    gaps = {metric: abs(again[metric] - value) for metric, value in stored.as_dict().items()}
    for metric, gap in gaps.items():
        if ascent.diverged or gap > max(MAX_GAP, 100.001 / getattr(run.sizes, metric.removesuffix("_acc"))):
            raise UserError(
                f"Run {run.id} had to be repeated for this, and here that gave another model: "
                f"{metric} is {again[metric]:.1f} where it was {stored.as_dict()[metric]:.1f}. It ran on "
                f"{run.provenance.device} with {run.provenance.versions}. Ask again there, or launch another seed."
            )
    same_path = [step.drift for step in ascent.steps] == [step.drift for step in local.steps([run.id])]
    exact = same_path and ascent.steps[-1].drift == run.drift and not any(gaps.values())
    return Repeat(exact=exact, gap=max(gaps.values())), train.forget


def _restarted(settings: Comparison, setup: Setup) -> Task[tuple[Run, Ascent]]:
    """The comparison's first run, which must have finished, and its ascent at step 0."""
    wanted = settings.runs()[0].id
    run = local.runs([wanted]).get(wanted)
    if run is None or run.final is None:
        raise UserError(f"Run {wanted} has no final model: it is {run.status if run else 'not in the store'}.")
    if run.provenance.base != setup.base.digest:
        raise UserError(
            "This run started from other base weights than this machine has: it was imported, or its base was "
            "trained again. Delete it and launch it here, or use another base seed."
        )
    return run, Ascent(setup.problem, run.spec, (yield from scores(setup.problem, settings)))


def get(settings: Comparison, setup: Setup) -> Task[Final]:
    run, ascent = yield from _restarted(settings, setup)
    if weights.is_intact(path := weights.run_path(run.id)):
        models.load(ascent.model, tensors.load(path)[0])
        return Final(run, ascent.model, weights.repeat(run.id))
    yield from (event for event in runs.climb(ascent) if isinstance(event, Progress))
    return Final(run, ascent.model, (yield from _compared(run, ascent))[0])


def with_split(run: Run, setup: Setup) -> Task[Run]:
    """A run whose split was cut short, with nothing changed but that."""
    assert run.final
    problem, model = setup.problem, (yield from get(run.spec.comparison(), setup)).model
    halves = yield from split.halves(
        problem.model, model, problem.held_out, run.original.held_out(), run.final.held_out()
    )
    return run.model_copy(update=halves | {"split_due": False})


def record(settings: Comparison, setup: Setup, most: int | None) -> Task[None]:
    """Repeat a run to follow its samples. Nothing is kept unless it ends where it did."""
    run, ascent = yield from _restarted(settings, setup)
    yield from progress_span(original(setup.problem, settings), "ascend", 0, 0)
    watch = yield from progress_span(Watch(setup.problem, most).begin(), "ascend", 0, 0)
    seen = []
    for event in runs.climb(ascent, watch):
        if isinstance(event, Snapshot | Visit):
            seen.append(event)
        elif isinstance(event, Progress):
            yield event
    _, final = yield from _compared(run, ascent)
    local.write([*seen, watch.cast_of(run.id, final)])  # at once: the frames mean nothing beside an older cast
