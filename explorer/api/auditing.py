"""Auditing the runs of a comparison in the caller's process."""

from torch import nn

from explorer.engine.audit.report import audit_cost, audit_run, measure_references
from explorer.engine.models.adapter import ModelAdapter, copy_module
from explorer.engine.models.wrapping import wrap
from explorer.engine.setup import Setup
from explorer.records import Run
from explorer.reports import Audit
from explorer.spec.recipes import Recipe
from explorer.store import tensors
from explorer.tasks import Task, with_progress

RELEARNING = Recipe(size=0, epochs=1, lr=3e-3, flips=False)  # relearning takes a tenth of its rate


def audit_runs(
    setup: Setup, runs: list[tuple[Run, ModelAdapter]], retrained: nn.Module | None
) -> Task[dict[str, Audit]]:
    device = setup.splits.device

    def audit() -> Task[dict[str, Audit]]:
        example, class_count = setup.splits.train[:2].inputs(), len(setup.splits.classes)
        reference = None if retrained is None else wrap(copy_module(retrained).to(device), example, class_count)
        references = yield from measure_references(setup, reference, RELEARNING)
        audits = {}
        for run, model in runs:
            audits[run.id] = yield from audit_run(setup, run, model.copy().to(device), references, RELEARNING)
            audits[run.id].retrained_weights = None if retrained is None else tensors.digest(retrained.state_dict())
        return audits

    return with_progress(audit(), "audit", audit_cost(setup, len(runs), with_references=True))
