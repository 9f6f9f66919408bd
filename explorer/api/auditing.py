"""Auditing in the caller's process: the runs of a comparison, or a model that was unlearned elsewhere."""

import pandas as pd
from torch import nn

from explorer.api.entry_points import entry_point
from explorer.api.flattening import flatten
from explorer.api.inputs import ClassNames, Data, Forget
from explorer.api.memory import InMemoryResults
from explorer.api.preparation import Prepared, prepared
from explorer.engine.unlearning import new_run
from explorer.engine.users_code.checks import private_copy
from explorer.errors import UserError, first_few
from explorer.records.audits import Audit
from explorer.records.runs import Run
from explorer.steps import finish
from explorer.wording import audits as wording


def as_row(run: Run, report: Audit) -> dict[str, object]:
    """Return an audit's `conclusion`, and the keys of `audit --json` joined by dots."""
    conclusion = " ".join([wording.conclusion(run, report), *wording.notes(run, report)])
    return {"conclusion": conclusion} | flatten(report)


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
    metric: object = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Audit a model that was unlearned elsewhere, and return one row like those of `Result.audit`.

    The data and the forget set are given as to `compare`. `retrained` is the model trained without the forget set.
    `metric` has further metrics, as for `compare`. No model is changed.
    """
    settings = {"order": "random", "proxy": "loss", "lr": 0, "model_output": model_output}
    with prepared(original, train, test, forget_class, forget, class_names, device, settings) as ready:
        return audit_prepared(ready, unlearned, retrained, metric)


def audit_prepared(ready: Prepared, unlearned: nn.Module, retrained: nn.Module | None, metric: object) -> pd.DataFrame:
    setup = ready.setup
    shapes = [
        {name: tensor.shape for name, tensor in module.state_dict().items()}
        for module in (setup.original.model.module, private_copy(unlearned))
    ]
    if differing := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise UserError(
            f"The unlearned model must have the original's tensors, but they differ in {first_few(differing, 3)}. "
            "Merge any adapter or pruning mask into its weights first."
        )
    results, run = InMemoryResults(setup, ready.settings, {}, {}), finish(new_run(setup, ready.settings.runs()[0]))
    results.keep_model(run, setup.task.adopt(setup, unlearned))
    results.audit([run], retrained, metric=metric)
    return pd.DataFrame([as_row(run, results.records(Audit)[0])])
