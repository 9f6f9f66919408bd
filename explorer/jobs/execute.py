"""Carrying out a request. The local worker and the Ray back end both call `execute`."""

from collections.abc import Callable
from contextlib import closing
from itertools import groupby

import numpy as np
import torch

from explorer.engine import audit, precision, runs, search, theory
from explorer.jobs import bases, final_models, locks
from explorer.jobs.setups import Setup, Setups, original, scores
from explorer.jobs.storing import storing
from explorer.records import Report, audit_id, notice_id
from explorer.spec import catalog
from explorer.spec.orders import ascending_positions
from explorer.spec.request import Request
from explorer.spec.settings import Comparison, RateSearch, RunSpec
from explorer.store import local, weights
from explorer.tasks import Task, in_sequence, inside, progress_span


def _missing(specs: list[RunSpec]) -> list[RunSpec]:
    finished = local.finished([spec.id for spec in specs])
    return [spec for spec in specs if spec.id not in finished]


def _search(wanted: RateSearch, settings: Comparison, setup: Setup, values: np.ndarray) -> Task[None]:
    with (yield from locks.acquire(wanted.family)):
        yield from search.find(setup.problem, wanted, values, local.searches(settings))


def _anew(specs: list[RunSpec], setup: Setup, values: np.ndarray) -> Task[None]:
    cap = weights.cap_gb()
    with closing(runs.compare(setup.problem, specs, values)) as events:
        for event in events:
            if not isinstance(event, runs.Finished):
                yield event
                continue
            yield event.run
            if event.run.status == "done" and cap:
                final_models.keep(final_models.Final(event.run, event.model), setup)
                weights.prune(cap)


def _one_seed(specs: list[RunSpec], setup: Setup, values: np.ndarray) -> Task[None]:
    with (yield from locks.acquire(*(f"run-{spec.id}" for spec in _missing(specs)))):
        for run in local.runs([spec.id for spec in specs]).values():
            if run.split_due:
                yield (yield from progress_span(final_models.with_split(run, setup), "ascend", 0, 0))
        yield from _anew(_missing(specs), setup, values)


def _comparison(request: Request, setup: Setup) -> Task[None]:
    problem, settings = setup.problem, request.settings
    problem.footprint.check(settings, problem.request_sizes)
    values = yield from progress_span(scores(problem, settings), "score", 0, 0.4)
    start = yield from progress_span(original(problem, settings), "score", 0.4, 1)
    if notice := start.evaluation.near_chance_notice():
        yield Report(id=notice_id(settings.base.id), body={"text": notice})
    # Locks are taken piece by piece, so that a short job which shares a piece need not wait for all of a long one.
    searches = [_search(wanted, settings, setup, values) for wanted in settings.distinct_searches()]
    yield from in_sequence(searches, "search")
    by_seed = groupby(_missing([answer.spec for answer in local.answers(settings)]), lambda spec: spec.seed)
    yield from in_sequence([_one_seed(list(specs), setup, values) for _, specs in by_seed], "ascend")


def _scores(request: Request, setup: Setup) -> Task[None]:
    for index, proxy in enumerate(catalog.PROXIES):
        task = scores(setup.problem, request.settings.replace(proxy=proxy, scores=None))
        yield from progress_span(task, "score", index / len(catalog.PROXIES), (index + 1) / len(catalog.PROXIES))


def _final(request: Request, setup: Setup) -> Task[final_models.Final]:
    if request.settings.searches():  # of a sweep, where the run's rate was not known when it was asked for
        yield from _comparison(request, setup)
    return (yield from final_models.get(local.answers(request.settings)[0].spec.comparison(), setup))


def _weights(request: Request, setup: Setup) -> Task[None]:
    """Whoever asked is about to read the file, so the cap is left to the next finished run."""
    final_models.keep((yield from _final(request, setup)), setup)


def _pictures(request: Request, setup: Setup) -> Task[None]:
    return final_models.record(request.settings, setup, request.followed)


def _audit(request: Request, setup: Setup) -> Task[None]:
    final = yield from _final(request, setup)
    run, problem, start = final.run, setup.problem, 0.0
    if request.retrained not in setup.references:
        spec = run.spec.retrained.model_copy(update={"weights": request.retrained})
        retrained, start = (yield from bases.load_or_train(spec, setup.materials)), 0.5
        examining = audit.references(problem, retrained.model, run.spec.training)
        setup.references[request.retrained] = yield from progress_span(examining, "audit", 0, start)
    auditing = audit.of(problem, run, final.model, setup.references[request.retrained], run.spec.training)
    report = yield from progress_span(auditing, "audit", start, 1)
    report.repeat, report.retrained_weights = final.repeat, request.retrained
    yield Report(id=audit_id(run.id), body=report.model_dump())


def _theory(request: Request, setup: Setup) -> Task[None]:
    """One pair of samples or, if none is named, the two extreme ones and all the rest of the appendix."""
    problem, settings = setup.problem, request.settings
    entropy = yield from scores(problem, settings.replace(proxy="mc-dropout"))
    easy_first = problem.forget[ascending_positions(entropy)]
    check = yield from theory.two_samples(problem, easy_first[np.array(request.pair or (0, -1))])
    if request.pair is None:
        norms = yield from scores(problem, settings.replace(proxy="grad-norm"))
        batches = easy_first.batches(settings.batch_size)
        check = yield from theory.appendix(problem, check, batches, settings.lr, entropy, norms)
    yield Report(id=request.id, body=check.model_dump())


_KINDS: dict[str, Callable[[Request, Setup], Task[None]]] = {
    "comparison": _comparison,
    "scores": _scores,
    "weights": _weights,
    "pictures": _pictures,
    "audit": _audit,
    "theory": _theory,
}


def execute(
    request: Request, setups: Setups, device: torch.device, job: str | None = None, early: bool = False
) -> Task[None]:
    """Do the work and store its records."""

    def work() -> Task[None]:
        yield from _KINDS[request.kind](request, (yield from setups.get(request.settings, device)))

    arithmetic = catalog.STRICT if request.kind == "theory" else request.settings.precision
    return storing(inside(lambda: precision.configured(device, arithmetic), work()), job, early)
