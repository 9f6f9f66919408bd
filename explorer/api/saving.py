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


def _effects(every: Sequence[InMemoryResults], spec: RunSpec) -> dict[str, str]:
    """Return settings that cover what the caller's functions did. They are alike on all originals, so runs pool."""
    changes = {}
    if spec.proxy == OWN_SCORES:
        changes["scores"] = digest([score for results in every for score in results.proxy_scores.values])
    if spec.order.startswith(NOTEBOOK):
        same_order = [(results, run) for results in every for run in results.runs() if run.spec.order == spec.order]
        visits = [visit[1:] for results, run in same_order for visit in results.records(Visit, run.id)]
        changes["order"] = f"{spec.order}-{digest(visits)[:4]}"
    if spec.method.startswith(NOTEBOOK):
        name, is_whole_method, _ = spec.method.partition("@")
        effect = digest(sorted(step[1:] for results in every for step in results.records(Step)))
        changes["method"] = f"{name}@{effect}" if is_whole_method else f"{name}-{effect[:4]}"
    return changes


def _bundled_run(results: InMemoryResults, run: Run, effects: dict[str, str]) -> bundles.BundledRun:
    spec = run.spec.replace(**results.saved_as | effects)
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
    by_order = {run.spec.order: run.spec for run in every[0].runs()}
    effects = {order: _effects(every, spec) for order, spec in by_order.items()}
    for results in every:
        runs += (bundled := [_bundled_run(results, run, effects[run.spec.order]) for run in results.runs()])
        own, sorted_run = results.proxy_scores, series.representative([entry.run for entry in bundled])
        scores.append(own.under(scores_id(sorted_run.spec.replace(proxy=own.proxy), sorted_run.provenance.base)))
    return bundles.import_bundle(bundles.Bundle(title=title, scores=scores, runs=runs)).ids
