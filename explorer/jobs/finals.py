"""A finished run's final model: from its stored weights or, if those were dropped, by repeating the run."""

from dataclasses import dataclass

from torch import nn

from explorer.engine import models, runs
from explorer.engine.ascent import Ascent
from explorer.errors import UserError
from explorer.jobs.setups import Setup, scores
from explorer.records import Accuracies, Run
from explorer.reports import Repeat
from explorer.spec.settings import Comparison
from explorer.store import local, tensors, weights
from explorer.tasks import Progress, Task, part

MOST_GAP = 2.0  # points by which a repeat may differ in an accuracy, or one sample if that is more


@dataclass(frozen=True)
class Final:
    run: Run
    model: nn.Module
    repeat: Repeat | None = None


def keep(final: Final, setup: Setup) -> None:
    notes = {"run": final.run.summary(), "repeat": final.repeat and final.repeat.model_dump()}
    tensors.save(weights.run_path(final.run.id), final.model.state_dict(), setup.materials.notes() | notes)


def _compared(run: Run, stored: Accuracies, ascent: Ascent) -> Task[Repeat]:
    again = (yield from part(ascent.problem.evaluate(ascent.model), "ascend", 1, 1)).four()
    gaps = {metric: abs(again[metric] - value) for metric, value in stored.four().items()}
    for metric, gap in gaps.items():
        if ascent.diverged or gap > max(MOST_GAP, 100.001 / getattr(run.sizes, metric.removesuffix("_acc"))):
            raise UserError(
                f"The weights of run {run.id} were dropped, and repeating it here gave another model: "
                f"{metric} is {again[metric]:.1f} where it was {stored.four()[metric]:.1f}. It ran on "
                f"{run.provenance.device} with {run.provenance.versions}. Ask again there, or launch another seed."
            )
    same_path = [step.drift for step in ascent.steps] == [step.drift for step in local.steps([run.id])]
    return Repeat(
        exact=same_path and ascent.steps[-1].drift == run.drift and not any(gaps.values()), gap=max(gaps.values())
    )


def get(settings: Comparison, setup: Setup) -> Task[Final]:
    """Of the comparison's first run."""
    wanted = settings.runs()[0].id
    run = local.runs([wanted]).get(wanted)
    if run is None or run.final is None:
        raise UserError(f"Run {wanted} has no final model: it is {run.status if run else 'not in the store'}.")
    if run.provenance.base != setup.base.digest:
        raise UserError("This run's base model has since been trained again. Launch it with another base seed.")
    ascent = Ascent(setup.problem, run.spec, (yield from scores(setup.problem, settings)))
    if weights.whole(path := weights.run_path(run.id)):
        models.load(ascent.model, tensors.load(path)[0])
        return Final(run, ascent.model, weights.repeat(run.id))
    yield from (event for event in runs.climb(ascent, watched=False) if isinstance(event, Progress))
    return Final(run, ascent.model, (yield from _compared(run, run.final, ascent)))
