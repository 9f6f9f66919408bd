"""Putting the runs of a comparison from the Python API into the store."""

from collections.abc import Sequence
from typing import Any

from explorer.analysis import series
from explorer.api.memory import InMemoryResults
from explorer.identity import digest
from explorer.pieces.proxy import OWN_SCORES
from explorer.pieces.registry import NOTEBOOK
from explorer.records.keyed import scores_id
from explorer.records.runs import Run
from explorer.records.trajectories import Step, TrackedSamples, Visit
from explorer.spec.comparison import RunSpec
from explorer.store import bundles


def _spec_with_effects(results: InMemoryResults, run: Run) -> RunSpec:
    """Return a run's settings so that they cover the model, the data and what the caller's functions did."""
    changes = dict(results.saved_as)
    if run.spec.proxy == OWN_SCORES:
        changes["scores"] = digest(results.proxy_scores.values)
    if run.spec.order.startswith(NOTEBOOK):
        same_order = [saved.id for saved in results.runs() if saved.spec.order == run.spec.order]
        visits = [visit[1:] for run_id in same_order for visit in results.records(Visit, run_id)]
        changes["order"] = f"{run.spec.order}-{digest(visits)[:4]}"
    if run.spec.method.startswith(NOTEBOOK):
        name, is_whole_method, _ = run.spec.method.partition("@")
        effect = digest(sorted(step[1:] for step in results.records(Step)))
        changes["method"] = f"{name}@{effect}" if is_whole_method else f"{name}-{effect[:4]}"
    return run.spec.replace(**changes)


def _bundled_run(results: InMemoryResults, run: Run) -> bundles.BundledRun:
    spec = _spec_with_effects(results, run)
    rows: dict[str, Any] = {name: results.records(kind, run.id) for name, kind in bundles.ROWS.items()}
    bundled = bundles.BundledRun(
        run=run.model_copy(update={"spec": spec}),
        cast=results.records(TrackedSamples, run.id)[-1],
        audit=results.audits.get(run.id),
        found_order=results.found_order(run),
        **rows,
    )
    return bundled.named(spec.id)


def save(every: Sequence[InMemoryResults], title: str) -> list[str]:
    runs, scores = [], []
    for results in every:
        runs += (bundled := [_bundled_run(results, run) for run in results.runs()])
        own, sorted_run = results.proxy_scores, series.representative([entry.run for entry in bundled])
        scores.append(own.under(scores_id(sorted_run.spec.replace(proxy=own.proxy), sorted_run.provenance.base)))
    return bundles.import_bundle(bundles.Bundle(title=title, scores=scores, runs=runs)).ids
