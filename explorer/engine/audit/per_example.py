"""The per-example audit: a run is repeated on many original models, and attacked against as many retrained ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from explorer.engine.audit import likelihood_ratio
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.original import OriginalModel
from explorer.engine.search import trials
from explorer.engine.setup import Setup
from explorer.engine.unlearning import training_cost
from explorer.errors import UserError
from explorer.records import collapsed
from explorer.reports import FirstAgainstLast, Fits, PerExample, ReferenceMargins, SampleExposure
from explorer.spec.orders import ORDERS
from explorer.spec.per_example import MIN_MODELS
from explorer.spec.settings import Comparison, RunSpec
from explorer.tasks import Task, without_records

DECIMALS = 3  # of what is stored for each sample


def forget_margins(setup: Setup, model: ModelAdapter) -> Task[list[float]]:
    return (yield from setup.evaluator.predict(model, setup.splits.forget)).margins.tolist()


def repeat_cost(setup: Setup, asked: Comparison) -> float:
    """Return the work of `repeat_on`, in forward passes."""
    searching = trials.expected_cost(setup, asked) + setup.evaluator.cost if asked.searches() else 0
    return searching + training_cost(setup, asked) + 2 * (len(setup.splits.forget) + len(setup.splits.live_test))


def repeat_on(
    setup: Setup, spec: RunSpec, asked: Comparison, scores: np.ndarray, original: ModelAdapter, retrained: list[float]
) -> Task[ReferenceMargins]:
    """Unlearn another original model as a run did, visiting the samples in the run's very order.

    If `asked` searches for the run's learning rate, so does this: a rate that was found suits one model only.
    """
    setup = replace(setup, original=OriginalModel(original, setup.evaluator))
    found = ReferenceMargins(original=(yield from forget_margins(setup, original)), retrained=retrained)
    for wanted in asked.searches():
        search = yield from without_records(trials.find_learning_rate(setup, wanted, scores, {}))
        spec = spec.replace(lr=search.lr)
    ascended = yield from trials.ascend(setup, spec, scores, to_the_end=True)
    if ascended.forget:
        before, after = (yield from setup.evaluator.live(original)), (yield from setup.evaluator.live(ascended.model))
        found.unlearned = ascended.forget.margins.tolist()
        found.collapsed = collapsed(before.retain.accuracy, after.retain.accuracy, len(set(after.retain.labels)))
    return found


def _visiting_order(setup: Setup, spec: RunSpec, scores: np.ndarray) -> np.ndarray | None:
    """Return the forget set's positions as the first epoch visits them, or None if no sample comes before another."""
    arrange = setup.plugins.orders.get(spec.order) or ORDERS[spec.order].arrange
    batches = [
        request[batch]
        for request in setup.splits.requests
        for batch in arrange(scores[request], spec.batch_size, spec.seed, 0)
    ]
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
    finite = [each for each in references if each.unlearned is not None]
    if len(finite) < MIN_MODELS:
        raise UserError(
            f"Unlearning diverged on {len(references) - len(finite)} of {len(references)} reference models, and the "
            f"attack needs {MIN_MODELS} that did not. Audit a run with a lower learning rate, or use more models."
        )
    original, unlearned, retrained = (
        np.array([getattr(each, name) for each in finite]) for name in ("original", "unlearned", "retrained")
    )
    halves = {} if visited is None else dict(zip(("first", "last"), np.array_split(visited, 2), strict=True))

    def statistics(rows: np.ndarray) -> dict[str, float]:
        before, after = (likelihood_ratio.attack(group[rows], retrained[rows]) for group in (original, unlearned))
        found = {"auc": after.auc, "tpr_at_1pct": after.true_positive_rate}
        found |= {"original_auc": before.auc, "original_tpr_at_1pct": before.true_positive_rate}
        for name, half in halves.items():
            found |= {f"{name}_auc": after.on_samples(half).auc, f"{name}_original_auc": before.on_samples(half).auc}
        if halves:
            first, last = (found[f"{name}_original_auc"] - found[f"{name}_auc"] for name in halves)
            found["difference"] = first - last
        return found

    estimates = likelihood_ratio.jackknife(statistics, len(finite)) | {"floor_auc": likelihood_ratio.floor(retrained)}
    headline = {name: each for name, each in estimates.items() if name in PerExample.model_fields}
    by_half = {name: each.value for name, each in estimates.items() if name not in headline}
    return PerExample(
        **{name: each.value for name, each in headline.items()},
        intervals={name: (max(0, each.low), min(1, each.high)) for name, each in headline.items()},
        models=len(finite),
        diverged=len(references) - len(finite),
        collapsed=sum(each.collapsed for each in finite),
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


def make_report(
    setup: Setup, spec: RunSpec, scores: np.ndarray, model: ModelAdapter, references: Sequence[ReferenceMargins]
) -> Task[PerExample]:
    own = yield from forget_margins(setup, model)
    return summarize(references, setup.splits.forget.ids.tolist(), own, _visiting_order(setup, spec, scores))
