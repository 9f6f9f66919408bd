"""The one audit, for jobs and the API: every metric of the unlearned model, the original and a retrained one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from explorer.engine.audit import per_example
from explorer.engine.audit.examined import Examined, examine
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.results import Results, Retrained
from explorer.engine.setup import Setup
from explorer.pieces.metric import Metric, Model, metrics_of
from explorer.records.audits import Audit, TableRow
from explorer.records.keyed import audit_id
from explorer.records.runs import Run
from explorer.spec.comparison import RunSpec
from explorer.spec.per_example import reference_seed
from explorer.spec.recipes import Recipe
from explorer.steps import Steps, progress_span, with_progress


class AuditPlan(NamedTuple):
    recipe: Recipe  # that the original was trained by
    metrics: Sequence[str] = ()  # beside the usual ones
    pairs: int = 0  # of reference models, for the per-example attack
    floor: bool = False  # whether to measure a second retrained model


def _examine_references(
    setup: Setup, spec: RunSpec, results: Results, recipe: Recipe
) -> Steps[tuple[dict[Model, Examined], Retrained]]:
    original, retrained = setup.original.model, (yield from results.retrained_model(spec))
    models: dict[Model, Examined] = {"original": (yield from examine(setup, original, recipe))}
    if retrained.model:
        models["retrained"] = yield from examine(setup, retrained.model, recipe)
        pairs = zip(retrained.model.module.parameters(), original.module.parameters(), strict=False)
        if all(one.shape == other.shape and torch.equal(one, other) for one, other in pairs):
            fault = "the retrained model has the original's very weights, so it has seen the forget set"
            retrained = retrained._replace(fault=fault)
    for examined in models.values():
        examined.references = models
    return models, retrained


def _measure(unlearned: Examined, further: Sequence[Metric]) -> Steps[dict[str, Any]]:
    """Return every metric's values and facts, by their paths in an audit."""
    models, by_path, usual = unlearned.all_models, {}, metrics_of(unlearned.setup.task.kind)
    # A metric that compares models may read the values of those that do not.
    for metric in sorted([*usual, *further], key=lambda metric: bool({*metric.needs} - {"model"})):
        for model, examined in models.items():
            if (value := (yield from examined.measure(metric))) is not None or metric.path(model) not in by_path:
                by_path[metric.path(model)] = value
        if "retrained" not in models and metric.needs:
            by_path.setdefault(metric.path("retrained"), None)
    for model, examined in models.items():
        by_path[f"table_rows.{model}"] = yield from examined.once("table_row", examined.table_row())
    return by_path | {path: read(unlearned) for metric in usual for path, read in metric.facts.items()}


def _floor(unlearned: Examined, spec: RunSpec, results: Results, further: Sequence[Metric]) -> Steps[TableRow]:
    """Measure a model that was retrained with another seed, as if it were an unlearned one."""
    model = yield from results.reference_model(spec, reference_seed(spec, 0), with_forget_set=False)
    second = yield from examine(unlearned.setup, model, unlearned.recipe)
    second.references = unlearned.references
    row = yield from second.table_row()
    for metric in further:
        row[metric.name] = yield from second.measure(metric)
    return row


def _audit(setup: Setup, run: Run, model: ModelAdapter, results: Results, plan: AuditPlan) -> Steps[Audit]:
    recipe, further = plan.recipe, [setup.pieces.metrics[name] for name in plan.metrics]
    if results.retrained_weights not in setup.references:
        setup.references[results.retrained_weights] = yield from _examine_references(setup, run.spec, results, recipe)
    unlearned = yield from examine(setup, model, recipe)
    unlearned.references, retrained = setup.references[results.retrained_weights]
    by_path = yield from _measure(unlearned, further)
    if plan.floor and retrained.model:
        by_path["floor"] = yield from _floor(unlearned, run.spec, results, further)
    class_count, kind = len(run.classes), setup.task.kind
    ends = {name: examined.evaluation(class_count, kind) for name, examined in unlearned.all_models.items()}
    halves = yield from setup.task.ablate(
        setup.original.model, model, setup.evaluator.evaluate, ends["original"], ends["unlearned"]
    )
    by_path["weights_only"], by_path["statistics_only"] = (half and half.plain() for half in halves)
    if retrained.model:
        own, target = ends["unlearned"].plain(), ends["retrained"].as_dict()
        by_path["gaps"] = {name: None if value is None else value - target[name] for name, value in own}
    by_path |= {"sizes": run.sizes, "base": setup.provenance.base, "retrained_weights": results.retrained_weights}
    by_path |= {"reference_fault": retrained.fault, "retraining_seconds": retrained.seconds}
    return Audit.from_paths(by_path | (yield from setup.task.audit_details(unlearned)))


def run_audits(setup: Setup, runs: Sequence[Run], results: Results, plan: AuditPlan) -> Steps[None]:
    """Yield each run's audit. With pairs of reference models, yield it again with the per-example attack."""
    audits, own_margins, pairs = [], [], plan.pairs
    for run in runs:
        costs = setup.costs(run.spec)
        model, repeat = yield from with_progress(results.final_model(run), "unlearn", costs.run)
        stored = results.get(Audit, audit_id(run.id))
        audit = stored if stored and stored.base == run.provenance.base else None
        if not (pairs and audit and audit.covers(results.retrained_weights, None, plan.metrics, plan.floor)):
            cost = costs.audit(with_references=results.retrained_weights not in setup.references)
            fresh = yield from with_progress(_audit(setup, run, model, results, plan), "audit", cost)
            latest = results.get(Audit, audit_id(run.id))  # another job may have attacked the run meanwhile
            yield (audit := fresh.model_copy(update={"repeat": repeat}).keeping(latest).under(audit_id(run.id)))
        audits.append(audit)
        own_margins.append((yield from per_example.forget_margins(setup, model)) if pairs else [])
    by_pair = []
    for index in range(pairs):
        repeating = per_example.margins_of_pair(setup, runs, index, results)
        by_pair.append((yield from progress_span(repeating, "references", index / pairs, index / pairs)))
    for run, audit, own, references in zip(runs, audits, own_margins, zip(*by_pair, strict=True), strict=False):
        attack = yield from per_example.attack_run(setup, run, own, references, results)
        yield audit.model_copy(update={"per_example": attack})
