"""The per-example audit: a run is repeated on many original models, and attacked against as many retrained ones."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from explorer.engine.audit import likelihood_ratio
from explorer.engine.experiment import load_scores_of_run
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.original import OriginalModel
from explorer.engine.results import Results
from explorer.engine.search import next_rate, trials
from explorer.engine.setup import Setup
from explorer.errors import UserError
from explorer.records.audits import (
    FirstAgainstLast,
    Fits,
    PerExample,
    ReferenceMargins,
    RetrainedMargins,
    SampleExposure,
)
from explorer.records.keyed import reference_margins_id, retrained_margins_id
from explorer.records.runs import Run, collapsed
from explorer.spec.comparison import RunSpec
from explorer.spec.per_example import MIN_MODELS, reference_seed
from explorer.steps import Steps, in_turns, with_progress

DECIMALS = 3  # of what is stored for each sample


def forget_margins(setup: Setup, model: ModelAdapter) -> Steps[list[float]]:
    return (yield from setup.evaluator.predict(model, setup.splits.forget)).margins.tolist()


def _forget_as_much(setup: Setup, run: Run, scores: np.ndarray) -> Steps[trials.Attempt]:
    """Unlearn at the run's learning rate or, if that ends at another forget accuracy, at the one that comes nearest."""
    assert run.final
    spec, target = run.spec, run.final.forget_train

    def miss(attempt: trials.Attempt) -> float:
        return abs(attempt.forget.percent_known - target) if attempt.forget else math.inf

    nearest = yield from trials.unlearn(setup, spec, scores, to_the_end=True)
    if spec.lr == 0 or miss(nearest) <= setup.tolerance:
        return nearest
    first_trials = [(yield from trials.run_trial(setup, spec.replace(lr=0), scores)), nearest.trial]
    search = setup.new_search(spec, target, trials=first_trials, made=1)
    while not next_rate.conclusion(search):
        latest = yield from trials.unlearn(setup, spec.replace(lr=next_rate.next_rate(search, None, spec.lr)), scores)
        search.trials.append(latest.trial)
        search.made += 1
        nearest = min(nearest, latest, key=miss)
    return nearest


def repeat_on(
    setup: Setup, run: Run, scores: np.ndarray, original: ModelAdapter, retrained: list[float]
) -> Steps[ReferenceMargins]:
    """Unlearn another original model as a run did: in its very order, and until as much is forgotten.

    A learning rate suits one model only. At the run's own, the attack would judge models that are unlike the run's.
    """
    setup = replace(setup, original=OriginalModel(original, setup.evaluator, setup.task.make_untrained))
    margins = ReferenceMargins(original=(yield from forget_margins(setup, original)), retrained=retrained)
    attempt = yield from _forget_as_much(setup, run, scores)
    if attempt.forget:
        before, after = (yield from setup.evaluator.live(original)), (yield from setup.evaluator.live(attempt.model))
        margins.unlearned = attempt.forget.margins.tolist()
        chance = setup.task.kind.chance(len(set(after.retain.labels)))
        margins.collapsed = collapsed(before.retain.percent_known, after.retain.percent_known, chance)
    return margins


def _retrained_margins(setup: Setup, spec: RunSpec, index: int, results: Results) -> Steps[list[float]]:
    """Return the margins of one of the retrained models. They are shared by all orders and methods."""
    wanted = retrained_margins_id(spec, index, setup.provenance.base)
    with (yield from results.lock(wanted)):
        if (stored := results.get(RetrainedMargins, wanted)) is None:
            model = yield from results.reference_model(spec, reference_seed(spec, index), with_forget_set=False)
            yield (stored := RetrainedMargins(id=wanted, margins=(yield from forget_margins(setup, model))))
    return stored.margins


def margins_of_pair(setup: Setup, runs: Sequence[Run], index: int, results: Results) -> Steps[list[ReferenceMargins]]:
    """Repeat some runs on one of the reference originals, or load the margins that doing so gave."""
    pair, margins = None, []
    for run in runs:
        wanted = reference_margins_id(run.spec, index, run.provenance.base)
        with (yield from results.lock(wanted)):
            if (stored := results.get(ReferenceMargins, wanted)) is None:
                training = results.reference_model(run.spec, reference_seed(run.spec, index), with_forget_set=True)
                pair = pair or (yield from in_turns(training, _retrained_margins(setup, run.spec, index, results)))
                repeating = repeat_on(setup, run, (yield from load_scores_of_run(setup, run.spec, results)), *pair)
                measured = yield from with_progress(repeating, "unlearn", setup.costs(run.spec).repeat)
                yield (stored := measured.under(wanted))
        margins.append(stored)
    return margins


def _visiting_order(setup: Setup, spec: RunSpec, scores: np.ndarray) -> np.ndarray | None:
    """Return the forget set's positions as the first epoch visits them, or None if no sample comes before another."""
    batches = [batch for request in setup.splits.requests for batch in setup.batches(spec, scores, request)]
    return np.concatenate(batches) if spec.trains_on_forget and len(batches) > 1 else None


def _rounded(values: np.ndarray | Sequence[float]) -> list[float]:
    return np.round(values, DECIMALS).tolist()


def _fits(margins: np.ndarray) -> Fits:
    gaussians = likelihood_ratio.fit(margins)
    return Fits(mean=_rounded(gaussians.mean), deviation=_rounded(np.sqrt(gaussians.variance)))


def summarize(
    references: Sequence[ReferenceMargins], samples: list[int], own: list[float], visited: np.ndarray | None
) -> PerExample:
    """Attack the reference models. `own` are the margins of the run's model, and `visited` its order of positions."""
    finite = [reference for reference in references if reference.unlearned is not None]
    if len(finite) < MIN_MODELS:
        raise UserError(
            f"Unlearning diverged on {len(references) - len(finite)} of {len(references)} reference models, and the "
            f"attack needs {MIN_MODELS} that did not. Audit a run with a lower learning rate, or use more models."
        )
    original, unlearned, retrained = (
        np.array([getattr(reference, name) for reference in finite]) for name in ("original", "unlearned", "retrained")
    )
    halves = {} if visited is None else dict(zip(("first", "last"), np.array_split(visited, 2), strict=True))

    def statistics(rows: np.ndarray) -> dict[str, float]:
        before, after = (likelihood_ratio.attack(group[rows], retrained[rows]) for group in (original, unlearned))
        figures = {"auc": after.auc, "tpr_at_1pct": after.true_positive_rate}
        figures |= {"original_auc": before.auc, "original_tpr_at_1pct": before.true_positive_rate}
        for name, half in halves.items():
            figures |= {f"{name}_auc": after.on_samples(half).auc, f"{name}_original_auc": before.on_samples(half).auc}
        if halves:
            first, last = (figures[f"{name}_original_auc"] - figures[f"{name}_auc"] for name in halves)
            figures["difference"] = first - last
        return figures

    estimates = likelihood_ratio.jackknife(statistics, len(finite)) | {"floor_auc": likelihood_ratio.floor(retrained)}
    headline = {name: estimate for name, estimate in estimates.items() if name in PerExample.model_fields}
    by_half = {name: estimate.value for name, estimate in estimates.items() if name not in headline}
    return PerExample(
        **{name: estimate.value for name, estimate in headline.items()},
        intervals={name: (max(0, estimate.low), min(1, estimate.high)) for name, estimate in headline.items()},
        models=len(finite),
        diverged=len(references) - len(finite),
        collapsed=sum(reference.collapsed for reference in finite),
        forget_acc=100 * float(np.mean(unlearned > 0)),
        halves=FirstAgainstLast(**by_half, interval=estimates["difference"][1:]) if halves else None,
        samples=SampleExposure(
            rows=samples,
            auc=_rounded(likelihood_ratio.attack(unlearned, retrained).auc_by_sample),
            margins=_rounded(own),
            unlearned=_fits(unlearned),
            retrained=_fits(retrained),
        ),
    )


def attack_run(
    setup: Setup, run: Run, own: list[float], references: Sequence[ReferenceMargins], results: Results
) -> Steps[PerExample]:
    scores = yield from load_scores_of_run(setup, run.spec, results)
    return summarize(references, setup.splits.forget.ids.tolist(), own, _visiting_order(setup, run.spec, scores))
