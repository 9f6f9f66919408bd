"""Auditing in the caller's process: the runs of a comparison, or a model that was unlearned elsewhere."""

import pandas as pd
from torch import nn

from explorer.api.entry_points import entry_point
from explorer.api.flattening import flatten
from explorer.api.inputs import ClassNames, Data, Forget
from explorer.api.preparation import checked_like_the_original, prepared
from explorer.console import run_with_progress_bar
from explorer.engine import contract
from explorer.engine.audit.report import audit_cost, audit_run, measure_references
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.setup import Setup
from explorer.engine.unlearning import new_run
from explorer.errors import UserError, first_few
from explorer.records.audits import Audit
from explorer.records.runs import Run
from explorer.spec.recipes import Recipe
from explorer.steps import Steps, finish, with_progress
from explorer.store import tensors
from explorer.wording import audits as wording

RELEARNING = Recipe(size=0, epochs=1, lr=3e-3, flips=False)  # relearning takes a tenth of its rate


def audit_runs(
    setup: Setup, runs: list[tuple[Run, ModelAdapter]], retrained: nn.Module | None
) -> Steps[dict[str, Audit]]:
    device = setup.splits.device

    def audit_each() -> Steps[dict[str, Audit]]:
        reference = None if retrained is None else checked_like_the_original(setup, retrained)
        references = yield from measure_references(setup, reference, RELEARNING)
        audits = {}
        for run, model in runs:
            audits[run.id] = yield from audit_run(setup, run, model.copy().to(device), references, RELEARNING)
            audits[run.id].retrained_weights = None if retrained is None else tensors.digest(retrained.state_dict())
        return audits

    return with_progress(audit_each(), "audit", audit_cost(setup, len(runs), with_references=True))


def as_row(run: Run, report: Audit) -> dict[str, object]:
    """Return an audit's `conclusion`, and the keys of `audit --json` joined by dots."""
    conclusion = " ".join([wording.conclusion(run, report), *wording.notes(run, report)])
    for_each_sample = ("retrained_projection", "per_example.samples")
    figures = {name: value for name, value in flatten(report, Audit).items() if not name.startswith(for_each_sample)}
    return {"conclusion": conclusion} | figures


@entry_point
def audit(
    original: nn.Module,
    unlearned: nn.Module,
    train: Data,
    test: Data,
    *,
    forget_class: int | None = None,
    forget: Forget | None = None,
    retrained: nn.Module | None = None,
    class_names: ClassNames | None = None,
    model_output: str | int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Audit a model that was unlearned elsewhere, and return one row like those of `Result.audit`.

    The data and the forget set are given as to `compare`. `retrained` is the model trained without the forget set.
    No model is changed.
    """
    settings = {"order": "random", "proxy": "loss", "lr": 0, "model_output": model_output}
    with prepared(original, train, test, forget_class, forget, class_names, device, settings) as (setup, wanted, *_):
        shapes = [
            {name: tensor.shape for name, tensor in module.state_dict().items()}
            for module in (setup.original.model.module, contract.private_copy(unlearned))
        ]
        if differing := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
            raise UserError(
                f"The unlearned model must have the original's tensors, but they differ in {first_few(differing, 3)}. "
                "Merge any adapter or pruning mask into its weights first."
            )
        model = checked_like_the_original(setup, unlearned)
        run = finish(new_run(setup, wanted.runs()[0]))
        reports = run_with_progress_bar(audit_runs(setup, [(run, model)], retrained))
    return pd.DataFrame([as_row(run, reports[run.id])])
