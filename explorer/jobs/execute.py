"""Carrying out a request. The local worker and the Ray back end both call `execute`."""

from collections.abc import Callable

import numpy as np
import torch

from explorer.engine import scoring
from explorer.engine.audit import per_example
from explorer.engine.audit.report import audit_cost, audit_run, measure_references
from explorer.engine.experiment import get_original_evaluation, get_scores, run_comparison
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime import precision
from explorer.engine.theory import checks
from explorer.engine.tracking import make_tracker
from explorer.engine.unlearning import run_cost
from explorer.jobs import reference_models
from explorer.jobs.stored_results import StoredResults
from explorer.jobs.storing import storing
from explorer.jobs.workspaces import Workspaces
from explorer.pieces.order import ascending_positions
from explorer.pieces.proxy import computable_proxies
from explorer.records.audits import Audit, PerExample
from explorer.records.keyed import audit_id
from explorer.records.runs import Run
from explorer.records.searches import planned_runs
from explorer.spec import catalog
from explorer.spec.request import Request
from explorer.steps import Steps, as_one_part, inside, with_progress
from explorer.store import local, queue


def _comparison(request: Request, results: StoredResults) -> Steps[None]:
    return run_comparison(results.setup, request.settings, results)


def _scores(request: Request, results: StoredResults) -> Steps[None]:
    """Score the forget set with every proxy."""
    each_proxy = [request.settings.replace(proxy=proxy, scores=None) for proxy in computable_proxies()]

    def score() -> Steps[None]:
        for settings in each_proxy:
            yield from get_scores(results.setup, settings, results)

    return with_progress(score(), "score", sum(scoring.cost(results.setup, settings) for settings in each_proxy))


def _first_run(request: Request, results: StoredResults) -> Steps[Run]:
    """Return a request's run. In a sweep, its rate may be unknown, or another worker may still be at it."""
    spec = request.settings.runs()[0]
    if request.settings.searches() or not results.finished([spec.id, results.setup.run_id(spec)]):
        yield from _comparison(request, results)
    return results.finished_run(planned_runs(request.settings, results.searches(request.settings))[0].spec)


def _weights(request: Request, results: StoredResults) -> Steps[None]:
    """Save a run's final weights. They are about to be read, so the cap is left to the next finished run."""
    run = yield from _first_run(request, results)
    model, repeat = yield from with_progress(results.load_or_replay(run), "unlearn", run_cost(results.setup, run.spec))
    results.save_weights(run, model, repeat)


def _pictures(request: Request, results: StoredResults) -> Steps[None]:
    """Repeat a run to track its samples. Nothing is kept unless it ends where it did."""
    setup, run = results.setup, results.finished_run(request.run)

    def repeat() -> Steps[None]:
        yield from get_original_evaluation(setup, run.spec, results)
        tracker = yield from make_tracker(setup, request.followed)
        replayed = yield from results.replay(run, tracker)
        # All is written at once, since the snapshots mean nothing beside an older choice of samples.
        local.write([*replayed.records, tracker.tracked_samples(run.id, replayed.forget_predictions)])

    return with_progress(repeat(), "unlearn", run_cost(setup, run.spec))


def _reference(request: Request, results: StoredResults) -> Steps[None]:
    run = yield from _first_run(request, results)
    yield from reference_models.margins_of_pair(run, request.reference or 0, results)


def _per_example(run: Run, model: ModelAdapter, models: int, results: StoredResults) -> Steps[PerExample]:
    pairs = []
    for index in range(models):
        repeating = reference_models.margins_of_pair(run, index, results)
        pairs.append((yield from as_one_part(repeating, "references", index, models)))
    scores = yield from results.scores_of(run)
    return (yield from per_example.make_report(results.setup, run.spec, scores, model, pairs))


def _audit(request: Request, results: StoredResults) -> Steps[None]:
    run, workspace, setup = (yield from _first_run(request, results)), results.workspace, results.setup
    model, repeat = yield from with_progress(results.load_or_replay(run), "unlearn", run_cost(setup, run.spec))
    references, recipe = workspace.references, run.spec.training

    def audit() -> Steps[Audit]:
        if request.retrained not in references:
            retrained, fault = yield from workspace.retrained(run.spec, request.retrained)
            measured = yield from measure_references(setup, retrained.model if retrained else None, recipe, fault)
            seconds = retrained.training_seconds if retrained else None
            references[request.retrained] = measured._replace(retraining_seconds=seconds)
        report = yield from audit_run(setup, run, model, references[request.retrained], recipe)
        report.repeat, report.retrained_weights = repeat, request.retrained
        return report

    report = local.audit(run.id)
    if not (request.models and report and report.covers(request.retrained)):
        report = yield from with_progress(audit(), "audit", audit_cost(setup, 1, request.retrained not in references))
        earlier = local.audit(run.id)
        report.per_example = earlier.per_example if earlier else None
        yield report.under(audit_id(run.id))
    if request.models:
        report.per_example = yield from _per_example(run, model, request.models, results)
        yield report.under(audit_id(run.id))


def _theory(request: Request, results: StoredResults) -> Steps[None]:
    """Check one pair of samples or, if none is named, the two extreme ones and all the rest of the appendix."""
    setup, settings = results.setup, request.settings

    def scores(proxy: str) -> Steps[np.ndarray]:
        scored = settings.replace(proxy=proxy)
        return with_progress(get_scores(setup, scored, results), "score", scoring.cost(setup, scored))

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
            queue.set_base(job, workspace.base.digest)
        yield from _HANDLERS[request.kind](request, StoredResults(workspace))

    arithmetic = catalog.STRICT if request.kind == "theory" else request.settings.precision
    return storing(inside(lambda: precision.configured(device, arithmetic), work()), job)
