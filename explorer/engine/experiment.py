"""The one pipeline: score, find learning rates, unlearn, evaluate. The API, the worker and Ray all call it."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from explorer.engine import scoring
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.results import Results
from explorer.engine.search import order_by_trials, trials, tuning
from explorer.engine.setup import Pieces, Setup
from explorer.engine.task import Start, Tracker
from explorer.engine.unlearning import run_and_evaluate
from explorer.errors import UserError
from explorer.identity import digest
from explorer.pieces.metric import run_metrics
from explorer.pieces.order import PAPER
from explorer.pieces.proxy import computable_proxies
from explorer.pieces.registry import NOTEBOOK
from explorer.records.keyed import Notice, Scores, found_order_id, notice_id, scores_id, search_id
from explorer.records.runs import Ablation, OriginalEvaluation, Run
from explorer.records.searches import FoundOrder, Search, planned_runs
from explorer.spec.comparison import Comparison, RateSearch, RunSpec
from explorer.spec.computed_orders import can_be_differentiated
from explorer.spec.settings import Settings
from explorer.steps import Steps, interleave, with_progress
from explorer.user_files.kept_data import user_scores

FinishedRun = tuple[Run, ModelAdapter]


def get_scores(setup: Setup, settings: Settings, results: Results) -> Steps[np.ndarray]:
    """Score the forget set, or load the stored scores."""
    wanted = scores_id(settings, setup.provenance.base)
    scores = results.get(Scores, wanted)
    if scores is None:
        samples = setup.splits.forget.ids.tolist()
        if settings.scores:
            by_sample = dict(user_scores.load(settings.scores))
            if list(by_sample) != samples:
                raise UserError("The score file was made for another forget set. Give it again.")
            values = list(by_sample.values())
        else:
            values = (yield from scoring.score_original(setup, settings)).tolist()
        scores = Scores(id=wanted, proxy=str(settings.proxy), samples=samples, values=values)
        yield scores
    return np.array(scores.values)


def get_original_evaluation(setup: Setup, settings: Settings, results: Results) -> Steps[OriginalEvaluation]:
    """Evaluate the original model, or load the stored evaluation."""
    splits = setup.splits
    metrics = [metric.name for metric in run_metrics(splits.task)]
    facts = settings.original.id, setup.provenance, str(splits.forget_set), settings.precision, splits.sizes, metrics
    record_id = f"original-{digest(*facts)}"
    if stored := results.get(OriginalEvaluation, record_id):
        setup.original.evaluation = stored
    original = yield from setup.original.evaluate()
    if not stored:
        yield original.under(record_id)
    return original


def load_scores_of_run(setup: Setup, spec: RunSpec, results: Results) -> Steps[np.ndarray]:
    return scores_of_run(setup, spec, (yield from get_scores(setup, spec.comparison(), results)), results)


def scores_of_run(setup: Setup, spec: RunSpec, proxy_scores: np.ndarray, results: Results) -> np.ndarray:
    """Return what a run's order sorts by. For a computed order, that is the place found for each sample."""
    if spec.found_order is None:
        return proxy_scores
    if (stored := results.get(FoundOrder, found_order_id(spec, setup.provenance.base))) is None:
        raise UserError("The order that this run follows is not stored here. Compute it again.")
    return stored.places


def _prepare(setup: Setup, settings: Comparison, results: Results) -> Steps[np.ndarray]:
    scores = yield from get_scores(setup, settings, results)
    original = yield from get_original_evaluation(setup, settings, results)
    if notice := original.evaluation.near_chance_notice():
        yield Notice(id=notice_id(setup.provenance.base), text=notice)
    return scores


def _search(
    setup: Setup, settings: Comparison, wanted: RateSearch, scores: np.ndarray, results: Results
) -> Steps[Search]:
    """Carry out one search, after its guide, unless it has ended before."""
    with (yield from results.lock(wanted.family)):
        known = results.searches(settings)
        if wanted.id in known and known[wanted.id].outcome:
            return known[wanted.id]
        if wanted.tuning:
            retrained = (yield from results.retrained_model(wanted.run)).model
            return (yield from tuning.tune(setup, wanted, scores, retrained, known.get(wanted.id)))
        guide = (yield from _search(setup, settings, wanted.guide, scores, results)) if wanted.guide else None
        return (yield from trials.find_learning_rate(setup, wanted, scores, guide, known))


def _find_learning_rates(setup: Setup, settings: Comparison, scores: np.ndarray, results: Results) -> Steps[None]:
    for wanted in settings.distinct_searches():
        yield from _search(setup, settings, wanted, scores, results)


def _run_together(
    setup: Setup, specs: list[RunSpec], scores: np.ndarray, tracker: Tracker, results: Results
) -> Steps[list[FinishedRun]]:
    """Advance some runs in turn, so that their orders can be seen to part."""
    finished = []

    def finish(outcome: FinishedRun, seconds: float) -> Steps[None]:
        run, model = outcome
        run.seconds = seconds
        yield run
        results.keep_model(run, model)
        if run.final:
            finished.append(outcome)

    runs = [run_and_evaluate(setup, spec, scores_of_run(setup, spec, scores, results), tracker) for spec in specs]
    yield from interleave(runs, finish)
    return finished


def _ablate(setup: Setup, finished: list[FinishedRun]) -> Steps[None]:
    """Yield each run's ablation, and let go of its model."""
    while finished:
        run, model = finished.pop(0)
        assert run.final
        ends = run.original.held_out(), run.final.held_out()
        weights, statistics = yield from setup.task.ablate(setup.original.model, model, setup.evaluator.held_out, *ends)
        yield Ablation(run=run.id, weights_only=weights, statistics_only=statistics)


def _unlearn(setup: Setup, specs: list[RunSpec], scores: np.ndarray, results: Results) -> Steps[list[FinishedRun]]:
    """Run the orders one seed at a time. Returns the last runs, whose ablation is left until they can be shown."""
    tracker = yield from setup.task.make_tracker(setup, None)
    latest: list[FinishedRun] = []
    for _, group in groupby(specs, key=lambda spec: spec.seed):
        same_seed = {setup.run_id(spec): spec for spec in group}
        yield from _ablate(setup, latest)
        # One seed is locked at a time, so that a short job which shares a run need not wait for all of a long one.
        with (yield from results.lock(*(f"run-{run_id}" for run_id in same_seed))):
            done_meanwhile = results.finished(list(same_seed))
            waiting = [spec for run_id, spec in same_seed.items() if run_id not in done_meanwhile]
            while waiting:
                yield from _ablate(setup, latest)
                count = setup.memory.concurrent_runs(len(waiting))
                latest = yield from _run_together(setup, waiting[:count], scores, tracker, results)
                waiting = waiting[count:]
    return latest


def _complete_ablations(setup: Setup, latest: list[FinishedRun], run_ids: list[str], results: Results) -> Steps[None]:
    yield from _ablate(setup, latest)
    for run in results.without_ablation(run_ids):
        yield from _ablate(setup, [(run, (yield from results.final_model(run))[0])])


def _missing_runs(setup: Setup, settings: Comparison, results: Results) -> tuple[list[str], list[RunSpec]]:
    """Return the ids of a comparison's runs, and those of the runs that are still to do."""
    specs = {setup.run_id(answer.spec): answer.spec for answer in planned_runs(settings, results.searches(settings))}
    finished = results.finished(list(specs))
    return list(specs), [spec for run_id, spec in specs.items() if run_id not in finished]


def _run_given_orders(setup: Setup, settings: Comparison, scores: np.ndarray, results: Results) -> Steps[None]:
    search_cost = len(settings.distinct_searches()) * setup.costs(settings).search(settings.tuned)
    yield from with_progress(_find_learning_rates(setup, settings, scores, results), "search", search_cost)

    run_ids, missing = _missing_runs(setup, settings, results)
    ablation_cost = setup.costs(settings).ablation
    latest: list[FinishedRun] = []
    if missing:
        ablated_meanwhile = max(0, len(missing) - len(settings.orders_to_run))
        cost = len(missing) * setup.costs(settings).run + ablated_meanwhile * ablation_cost
        latest = yield from with_progress(_unlearn(setup, missing, scores, results), "unlearn", cost)

    ablations = _complete_ablations(setup, latest, run_ids, results)
    yield from with_progress(ablations, "ablate", len(settings.orders_to_run) * ablation_cost)


def _starts(setup: Setup, settings: Comparison, seed: int, scores: np.ndarray, results: Results) -> Steps[list[Start]]:
    """Return the paper's orders and the caller's own, each with its matched learning rate."""
    own = (order for order in setup.pieces.orders if order.startswith(NOTEBOOK))
    usual = settings.replace(order=[*PAPER, *own], seeds=[seed])
    yield from _find_learning_rates(setup, usual, scores, results)
    starts = []
    for spec, _ in planned_runs(usual, results.searches(usual)):
        places = np.argsort(np.concatenate(setup.batches(spec, scores, np.arange(len(scores)))))
        starts.append(Start(spec.order, places, spec.lr))
    return starts


def _correlations(
    setup: Setup, spec: RunSpec, found_order: FoundOrder, results: Results
) -> Steps[dict[str, float | None]]:
    """Return the rank correlation of an order with each proxy. It is None where all scores tie."""
    from scipy.stats import spearmanr  # it would slow every worker's start

    built_in, correlations = replace(setup, pieces=Pieces()), {}
    for proxy in computable_proxies(spec.task):
        scores = yield from get_scores(built_in, spec.replace(proxy=proxy, scores=None), results)
        correlations[proxy] = float(spearmanr(scores, found_order.places).statistic) if np.ptp(scores) else None
    return correlations


def _find_orders(setup: Setup, settings: Comparison, scores: np.ndarray, results: Results) -> Steps[None]:
    base = setup.provenance.base
    for wanted in settings.distinct_searches():
        with (yield from results.lock(wanted.id)):
            if (earlier := results.searches(settings).get(wanted.id)) and earlier.outcome:
                continue
            starts = yield from _starts(setup, settings, wanted.run.seed, scores, results)
            by_gradient = can_be_differentiated(wanted.run)
            find = setup.task.find_order_by_gradient if by_gradient else order_by_trials.find_order
            search = yield from find(setup, wanted, starts, earlier)
            assert search.found
            search.found.correlations = yield from _correlations(setup, wanted.run, search.found, results)
            run = wanted.run.replace(found_order=search.found.digest)
            yield search.found.under(found_order_id(run, base))
            yield search.under(search_id(wanted.id, base))


def _run_computed_orders(setup: Setup, settings: Comparison, scores: np.ndarray, results: Results) -> Steps[None]:
    yield from get_original_evaluation(setup, settings, results)
    yield from _find_orders(setup, settings, scores, results)
    run_ids, missing = _missing_runs(setup, settings, results)
    latest = (yield from _unlearn(setup, missing, scores, results)) if missing else []
    yield from _complete_ablations(setup, latest, run_ids, results)


def run_comparison(setup: Setup, settings: Comparison, results: Results) -> Steps[None]:
    """Compute whatever `results` lacks of a comparison, yielding its records and its progress."""
    setup.task.check_batches(setup.original.model, setup.splits.train, settings, setup.data_sizes(settings))
    for order in settings.order:
        setup.pieces.orders[order].check(setup.splits.forget.ids.tolist())
    scoring_cost = setup.costs(settings).scoring + setup.costs(settings).evaluation
    scores = yield from with_progress(_prepare(setup, settings, results), "score", scoring_cost)

    if given := [order for order in settings.order if order not in settings.computed_orders]:
        yield from _run_given_orders(setup, settings.replace(order=given), scores, results)
    if settings.computed_orders:
        computed = settings.replace(order=settings.computed_orders)
        setup = setup.with_splits(setup.splits.with_retain_samples_to_use())
        search_cost = setup.costs(settings).order_search(settings.order_rounds)
        cost = len(computed.searches()) * search_cost + len(computed.runs()) * setup.costs(settings).run
        yield from with_progress(_run_computed_orders(setup, computed, scores, results), "order", cost)
