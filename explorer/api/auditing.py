"""Auditing the runs of a comparison in the caller's process."""

import copy

import torch
from torch import nn

from explorer.engine.audit.report import audit_cost, audit_run, measure_references
from explorer.engine.models.adapter import ModelAdapter, wrap
from explorer.engine.models.finetune import fine_tune, fine_tuning_cost
from explorer.engine.runtime.devices import CPU
from explorer.engine.setup import Setup
from explorer.records import Run
from explorer.reports import Audit
from explorer.spec.recipes import Recipe
from explorer.store import tensors
from explorer.tasks import Task, with_progress

RETRAINING = Recipe(size=0, epochs=12, lr=3e-3, flips=False)


def _retrain(setup: Setup) -> Task[ModelAdapter]:
    model, retain = setup.original.model.copy().to(CPU), setup.splits.retain.on(setup.splits.device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for layer in model.module.modules():
            getattr(layer, "reset_parameters", getattr(layer, "_reset_parameters", tuple))()
    model.to(setup.splits.device).module.requires_grad_()
    training = fine_tune(model, retain, RETRAINING, 0, setup.evaluator.precision)
    yield from with_progress(training, "fine-tune", fine_tuning_cost(retain, RETRAINING))
    return model


def audit_runs(
    setup: Setup, runs: list[tuple[Run, ModelAdapter]], retrained: nn.Module | None
) -> Task[dict[str, Audit]]:
    device = setup.splits.device

    def audit() -> Task[dict[str, Audit]]:
        if retrained is None:
            reference = yield from _retrain(setup)
        else:
            reference = wrap(
                copy.deepcopy(retrained).to(device), setup.splits.train[:2].inputs(), len(setup.splits.classes)
            )
        references = yield from measure_references(setup, reference, RETRAINING)
        audits = {}
        for run, model in runs:
            audits[run.id] = yield from audit_run(setup, run, model.copy().to(device), references, RETRAINING)
            audits[run.id].retrained_weights = None if retrained is None else tensors.digest(retrained.state_dict())
        return audits

    return with_progress(audit(), "audit", audit_cost(setup, len(runs), with_references=True))
