"""Did the weights forget, or BatchNorm's running statistics? Each half of a run's change is tried alone."""

from collections.abc import Callable
from typing import TypeVar

import torch

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.setup import Setup
from explorer.records.runs import Ablation, Run
from explorer.steps import Steps

T = TypeVar("T")


def _combine(weights_from: ModelAdapter, statistics_from: ModelAdapter) -> ModelAdapter:
    combined = weights_from.copy()
    combined.module.load_state_dict(dict(statistics_from.module.named_buffers()), strict=False)
    return combined


def ablate(
    original: ModelAdapter,
    unlearned: ModelAdapter,
    measure: Callable[[ModelAdapter], Steps[T]],
    measured_original: T,
    measured_unlearned: T,
) -> Steps[tuple[T | None, T | None]]:
    """Measure the new weights with the old statistics, and the old weights with the new statistics.

    Where only one half has changed, the two measurements that are given serve. Without BatchNorm both are None.
    """
    if not unlearned.batchnorm_layers:
        return None, None
    if all(map(torch.equal, unlearned.module.buffers(), original.module.buffers())):
        return measured_unlearned, measured_original
    if all(map(torch.equal, unlearned.module.parameters(), original.module.parameters())):
        return measured_original, measured_unlearned
    weights_only = yield from measure(_combine(unlearned, original))
    statistics_only = yield from measure(_combine(original, unlearned))
    return weights_only, statistics_only


def ablate_run(setup: Setup, run: Run, model: ModelAdapter) -> Steps[Ablation]:
    """Ablate a finished run on the test split."""
    assert run.final
    known = run.original.held_out(), run.final.held_out()
    weights_only, statistics_only = yield from ablate(setup.original.model, model, setup.evaluator.held_out, *known)
    return Ablation(run=run.id, weights_only=weights_only, statistics_only=statistics_only)
