"""Carrying out a request. The local worker and the Ray back end both call `execute`."""

from collections.abc import Callable

import numpy as np
import torch

from explorer.engine.audit.per_example import margins_of_pair
from explorer.engine.audit.pipeline import AuditPlan, run_audits
from explorer.engine.experiment import get_original_evaluation, get_scores, run_comparison
from explorer.engine.runtime import precision
from explorer.errors import UserError
from explorer.jobs.stored_results import StoredResults
from explorer.jobs.storing import storing
from explorer.jobs.workspaces import Workspaces, with_users_pieces
from explorer.pieces.order import ascending_positions
from explorer.pieces.proxy import computable_proxies
from explorer.records.runs import Run
from explorer.records.searches import planned_runs
from explorer.spec import catalog
from explorer.spec.request import Request
from explorer.steps import Steps, inside, with_progress
from explorer.store import local, queue
from explorer.tasks.images.theory import checks


def _comparison(request: Request, results: StoredResults) -> Steps[None]:
    return run_comparison(results.setup, request.settings, results)


def _scores(request: Request, results: StoredResults) -> Steps[None]:
    """Score the forget set with every built-in proxy, and with the request's own."""
    proxies = computable_proxies(request.settings.task)
    each_proxy = [request.settings.replace(proxy=proxy, scores=None) for proxy in proxies]
    each_proxy += [] if request.settings.proxy in proxies else [request.settings]

    def score() -> Steps[None]:
        for settings in each_proxy:
            yield from get_scores(results.setup, settings, results)

    return with_progress(score(), "score", sum(results.setup.costs(settings).scoring for settings in each_proxy))


def _first_run(request: Request, results: StoredResults) -> Steps[Run]:
    """Return a request's run. In a sweep, its rate may be unknown, or another worker may still be at it."""
    spec = request.settings.runs()[0]
    if request.settings.searches() or not results.finished([spec.id, results.setup.run_id(spec)]):
        yield from _comparison(request, results)
    return results.finished_run(planned_runs(request.settings, results.searches(request.settings))[0].spec)


def _weights(request: Request, results: StoredResults) -> Steps[None]:
    """Save one of a run's models. It is about to be read, so the cap is left to the next finished run."""
    run = yield from _first_run(request, results)
    if request.of == "unlearned":
        model, repeat = yield from with_progress(results.final_model(run), "unlearn", results.setup.costs(run.spec).run)
        results.save_weights(run, model, repeat)
    elif request.of == "original":
        results.save_weights(run, results.setup.original.model, of=request.of)
    elif retrained := (yield from results.retrained_model(run.spec)).model:
        results.save_weights(run, retrained, of=request.of)
    else:
        raise UserError("This run has no retrained model, since our recipe did not train its original from scratch.")


def _pictures(request: Request, results: StoredResults) -> Steps[None]:
    """Repeat a run to track its samples. Nothing is kept unless it ends where it did."""
    setup, run = results.setup, results.finished_run(request.run)

    def repeat() -> Steps[None]:
        yield from get_original_evaluation(setup, run.spec, results)
        tracker = yield from setup.task.make_tracker(setup, request.followed)
        replayed = yield from results.replay(run, tracker)
        # All is written at once, since the snapshots mean nothing beside an older choice of samples.
        local.write([*replayed.records, tracker.tracked_samples(run.id, replayed.forget_predictions)])

    return with_progress(repeat(), "unlearn", setup.costs(run.spec).run)


def _reference(request: Request, results: StoredResults) -> Steps[None]:
    run = yield from _first_run(request, results)
    yield from margins_of_pair(results.setup, [run], request.reference or 0, results)


def _audit(request: Request, results: StoredResults) -> Steps[None]:
    run = yield from _first_run(request, results)
    asked = AuditPlan(run.spec.training, request.settings.metric, request.models or 0, request.floor)
    yield from run_audits(results.setup, [run], results, asked)


def _theory(request: Request, results: StoredResults) -> Steps[None]:
    """Check one pair of samples or, if none is named, the two extreme ones and all the rest of the appendix."""
    setup, settings = results.setup, request.settings

    def scores(proxy: str) -> Steps[np.ndarray]:
        scored = settings.replace(proxy=proxy)
        return with_progress(get_scores(setup, scored, results), "score", setup.costs(scored).scoring)

    def measure() -> Steps[None]:
        entropy = yield from scores("mc-dropout")
        easy_first = setup.splits.forget[ascending_positions(entropy)]
        check = yield from checks.check_pair(setup, easy_first[np.array(request.pair or (0, -1))])
        if request.pair is None:
            norms, batches = (yield from scores("grad-norm")), easy_first.batches(settings.batch_size)
            check = yield from checks.check_appendix(setup, check, batches, settings.lr, entropy, norms)
        yield check.under(request.id)

    return with_progress(measure(), "measure", checks.PAIR_COST + (0 if request.pair else checks.APPENDIX_COST))


_HANDLERS: dict[str, Callable[[Request, StoredResults], Steps[None]]] = {
    "comparison": _comparison,
    "scores": _scores,
    "weights": _weights,
    "pictures": _pictures,
    "audit": _audit,
    "reference": _reference,
    "theory": _theory,
}


def execute(request: Request, workspaces: Workspaces, device: torch.device, job: str | None = None) -> Steps[None]:
    """Do the work and store its records."""

    def work() -> Steps[None]:
        workspace = yield from workspaces.get(request.settings, device)
        if job:
            queue.set_base(job, workspace.original.digest)
        with with_users_pieces(workspace, request.settings) as ready:
            yield from _HANDLERS[request.kind](request, StoredResults(ready, request.retrained))

    arithmetic = catalog.STRICT if request.kind == "theory" else request.settings.precision
    return storing(inside(lambda: precision.configured(device, arithmetic), work()), job)
