"""The per-example audit of a comparison in the caller's process, with models from the caller's training function."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from explorer.api.memory import InMemoryResults
from explorer.api.preparation import checked_like_the_original
from explorer.engine.audit import per_example
from explorer.engine.experiment import scores_of_run
from explorer.engine.setup import Setup
from explorer.errors import UserError
from explorer.records.audits import PerExample, ReferenceMargins
from explorer.records.runs import Run
from explorer.spec.per_example import reference_seed
from explorer.steps import Progress, Steps

TrainModel = Callable[[Tensor, Tensor, int], nn.Module]  # from inputs, labels and a seed, to a newly trained model


def train(setup: Setup, train_model: TrainModel, seed: int, with_forget_set: bool) -> nn.Module:
    """Call the caller's function on the training rows, in their given order, with torch's own random numbers seeded."""
    splits = setup.splits
    rows = np.union1d(splits.forget.ids, splits.retain.ids) if with_forget_set else splits.retain.ids
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = train_model(*replace(splits.retain, ids=rows).tensors(), seed)
    if not isinstance(model, nn.Module):
        raise UserError(f"train_model must return the model that it trained, not {type(model).__name__}.")
    return model


def audit_runs(
    setup: Setup, results: InMemoryResults, runs: list[Run], train_model: TrainModel, models: int
) -> Steps[dict[str, PerExample]]:
    """Train one pair of models at a time, and repeat every run on it."""
    scores = {run.id: scores_of_run(setup, run.spec, np.array(results.proxy_scores.values), results) for run in runs}
    pairs: dict[str, list[ReferenceMargins]] = {run.id: [] for run in runs}
    for index in range(models):
        yield Progress("references", index / models)
        seed = reference_seed(results.settings, index)
        original, retrained = (
            checked_like_the_original(setup, train(setup, train_model, seed, seen)) for seen in (True, False)
        )
        margins = yield from per_example.forget_margins(setup, retrained)
        for run in runs:
            pairs[run.id].append((yield from per_example.repeat_on(setup, run, scores[run.id], original, margins)))
    reports = {}
    for run in runs:
        model = yield from results.final_model(run)
        reports[run.id] = yield from per_example.make_report(setup, run.spec, scores[run.id], model, pairs[run.id])
    return reports
