"""Carrying out a request. The local worker and the Ray back end both call `execute`."""

from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch

from explorer.engine import audit, rates, runs, split, theory
from explorer.jobs import bases, finals, locks
from explorer.jobs.setups import Setup, Setups, scores
from explorer.jobs.storing import storing
from explorer.records import Report, audit_id
from explorer.spec import catalog
from explorer.spec.orders import ranked
from explorer.spec.request import Request
from explorer.store import local, weights
from explorer.tasks import Task, part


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
                    finals.keep(finals.Final(event.run, event.model), setup)
                    weights.prune(cap)


def _scores(request: Request, setup: Setup) -> Task[None]:
    for index, proxy in enumerate(catalog.PROXIES):
        task = scores(setup.problem, request.settings.but(proxy=proxy, scores=None))
        yield from part(task, "score", index / len(catalog.PROXIES), (index + 1) / len(catalog.PROXIES))


def _weights(request: Request, setup: Setup) -> Task[None]:
    """Whoever asked is about to read the file, so the cap is left to the next finished run."""
    finals.keep((yield from finals.get(request, setup)), setup)


def _audit(request: Request, setup: Setup) -> Task[None]:
    final = yield from finals.get(request, setup)
    run, model, problem, start = final.run, final.model, setup.problem, 0.0
    if not setup.references:
        retrained = yield from bases.base(run.spec.retrained, setup.materials)
        start = 0.5
        setup.references = [
            (yield from part(audit.examine(problem, setup.base.model), "audit", 0, start / 2)),
            (yield from part(audit.examine(problem, retrained.model), "audit", start / 2, start)),
        ]
    (original, gold), middle = setup.references, (start + 1) / 2
    unlearned = yield from part(audit.examine(problem, model), "audit", start, middle)
    splitting = split.halves(problem.model, model, problem.evaluate, original.evaluation, unlearned.evaluation)
    halves = yield from part(splitting, "audit", middle, 1)
    found = {"original": original, "unlearned": unlearned, "retrained": gold}
    yield Report(id=audit_id(run.id), body=audit.report(run, found, halves, final.repeat).model_dump())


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
    easy_first = problem.forget[ranked(entropy)]
    check = yield from theory.two_samples(problem, easy_first[np.array(request.pair or (0, -1))])
    if request.pair is None:
        norms = yield from scores(problem, settings.but(proxy="grad-norm"))
        batches = easy_first.batches(settings.batch_size)
        check = yield from theory.appendix(problem, check, batches, settings.lr, entropy, norms)
    yield Report(id=request.id, body=check.model_dump())


_KINDS: dict[str, Callable[[Request, Setup], Task[None]]] = {
    "comparison": _comparison,
    "scores": _scores,
    "weights": _weights,
    "audit": _audit,
    "rate-search": _rate_search,
    "theory": _theory,
}


def execute(request: Request, setups: Setups, device: torch.device, job: str | None = None) -> Task[None]:
    """Do the work and store its records. Advance it inside `devices.exact`."""

    def work() -> Task[None]:
        yield from _KINDS[request.kind](request, (yield from setups.get(request.settings, device)))

    return storing(work(), job)
