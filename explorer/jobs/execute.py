"""Carrying out a request. The local worker and the Ray back end both call `execute`."""

from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
from torch import nn

from explorer import catalog
from explorer.engine import audit, models, rates, runs, split, theory
from explorer.engine.ascent import Ascent
from explorer.errors import UserError
from explorer.jobs import bases, locks
from explorer.jobs.workbench import Setup, Workbench, scores
from explorer.orderings import permutation
from explorer.records import Report, Run, audit_id
from explorer.request import Request
from explorer.store import local, tensors, weights
from explorer.tasks import Progress, Task, part


def _keep_weights(run: Run, model: nn.Module, setup: Setup) -> None:
    tensors.save(weights.run_path(run.id), model.state_dict(), setup.stock.notes() | {"run": run.summary()})


def _comparison(request: Request, setup: Setup) -> Task[None]:
    problem, specs, cap = setup.problem, request.settings.runs(), weights.cap_gb()
    problem.footprint.check(request.settings, len(problem.forget))
    values = yield from part(scores(problem, request.settings), "score", 0, 0.4)
    with (yield from locks.hold(*(f"run-{spec.id}" for spec in specs))):
        finished = local.finished([spec.id for spec in specs])
        if not (missing := [spec for spec in specs if spec.id not in finished]):
            return
        yield from part(problem.original(), "score", 0.4, 1)
        with closing(runs.compare(problem, missing, values)) as events:
            for event in events:
                if not isinstance(event, runs.Finished):
                    yield event
                    continue
                yield event.run
                if event.run.status == "done" and cap:
                    _keep_weights(event.run, event.model, setup)
                    weights.prune(cap)


def _scores(request: Request, setup: Setup) -> Task[None]:
    for index, proxy in enumerate(catalog.PROXIES):
        task = scores(setup.problem, request.settings.but(proxy=proxy, scores=None))
        yield from part(task, "score", index / len(catalog.PROXIES), (index + 1) / len(catalog.PROXIES))


def _unlearned(request: Request, setup: Setup) -> Task[tuple[Run, nn.Module]]:
    """A finished run and its final model; the run is repeated if its weights have been dropped."""
    run = local.runs([request.run.id]).get(request.run.id)
    if run is None or run.status != "done":
        raise UserError(f"Run {request.run.id} has no final model: it is {run.status if run else 'not in the store'}.")
    if run.provenance.base != setup.base.digest:
        raise UserError("This run's base model has since been trained again. Launch it with another base seed.")
    ascent = Ascent(setup.problem, run.spec, (yield from scores(setup.problem, request.settings)))
    if weights.whole(weights.run_path(run.id)):
        models.load(ascent.model, tensors.load(weights.run_path(run.id))[0])
    else:
        yield from (event for event in runs.climb(ascent, watched=False) if isinstance(event, Progress))
    return run, ascent.model


def _weights(request: Request, setup: Setup) -> Task[None]:
    """Whoever asked is about to read the file, so the cap is left to the next finished run."""
    _keep_weights(*(yield from _unlearned(request, setup)), setup)


def _audit(request: Request, setup: Setup) -> Task[None]:
    run, model = yield from _unlearned(request, setup)
    problem, start = setup.problem, 0.0
    if not setup.references:
        retrained = yield from bases.base(run.spec.retrained, setup.stock)
        start = 0.5
        setup.references = [
            (yield from part(audit.examine(problem, setup.base.model), "audit", 0, start / 2)),
            (yield from part(audit.examine(problem, retrained.model), "audit", start / 2, start)),
        ]
    (original, gold), middle = setup.references, (start + 1) / 2
    unlearned = yield from part(audit.examine(problem, model), "audit", start, middle)
    splitting = split.halves(problem.model, model, problem.evaluate, original.evaluation, unlearned.evaluation)
    halves = yield from part(splitting, "audit", middle, 1)
    yield Report(id=audit_id(run.id), body=audit.report(run, original, unlearned, gold, halves))


def _rate_search(request: Request, setup: Setup) -> Task[None]:
    problem, target = setup.problem, request.target or 0.0
    problem.footprint.check(request.settings, len(problem.forget))
    values = yield from scores(problem, request.settings)
    facts = {"tolerance": rates.TOLERANCE, "samples": len(problem.live_train)}
    yield from rates.search(
        problem, request.run, values, target, lambda trials: Report(id=request.id, body={"trials": trials} | facts)
    )


def _theory(request: Request, setup: Setup) -> Task[None]:
    """One pair of samples or, if none is named, the two extreme ones and all the rest of the appendix."""
    problem, settings = setup.problem, request.settings
    entropy = yield from scores(problem, settings.but(proxy="mc-dropout"))
    ranked = problem.forget[permutation("low-high", entropy, 0)]
    body = yield from theory.two_samples(problem.model, ranked[np.array(request.pair or (0, -1))])
    if request.pair is None:
        body |= yield from theory.one_epoch(
            problem.model, ranked.batches(settings.batch_size), problem.retain, settings.lr
        )
        norms = yield from scores(problem, settings.but(proxy="grad-norm"))
        body |= {"entropy": entropy.tolist(), "grad_norm": norms.tolist()}
    yield Report(id=request.id, body=body | {"provenance": problem.provenance.model_dump()})


_KINDS: dict[str, Callable[[Request, Setup], Task[None]]] = {
    "comparison": _comparison,
    "scores": _scores,
    "weights": _weights,
    "audit": _audit,
    "rate-search": _rate_search,
    "theory": _theory,
}


def execute(request: Request, bench: Workbench, device: torch.device) -> Task[None]:
    """Yields Progress and records. The caller stores a Run, Scores or Report before it asks for the next event."""
    setup = yield from bench.setup(request.settings, device)
    yield from _KINDS[request.kind](request, setup)
