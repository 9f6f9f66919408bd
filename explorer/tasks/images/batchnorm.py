"""What BatchNorm asks of a batch, and whether its running statistics or the weights did the forgetting."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from itertools import product
from typing import TypeVar

import torch

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime import devices
from explorer.engine.runtime.memory import profile_memory
from explorer.engine.samples import Samples
from explorer.errors import NotEnoughMemory, UserError
from explorer.spec.settings import DataSizes, Settings
from explorer.steps import Steps
from explorer.tasks.images.classifier import as_classifier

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
    if not unlearned.has_statistics:
        return None, None
    if all(map(torch.equal, unlearned.module.buffers(), original.module.buffers())):
        return measured_unlearned, measured_original
    if all(map(torch.equal, unlearned.module.parameters(), original.module.parameters())):
        return measured_original, measured_unlearned
    weights_only = yield from measure(_combine(unlearned, original))
    statistics_only = yield from measure(_combine(original, unlearned))
    return weights_only, statistics_only


def check_batches(model: ModelAdapter, samples: Samples, settings: Settings, sizes: DataSizes) -> None:
    """Refuse batches that BatchNorm cannot take statistics of: too small, or too large for memory."""
    if not model.updates_statistics(settings):
        return
    map_sizes: list[int] = []  # the values in a channel of one sample, at each BatchNorm layer
    with ExitStack() as hooks:
        for layer in as_classifier(model).batchnorm_layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: map_sizes.append(x[0][0, 0].numel())))
        sample_bytes = profile_memory(model, samples).sample_bytes
    for within, forget_size in product({within for epoch in settings.plan for within in epoch.passes}, sizes.requests):
        batch_size, together = within.batch_size or settings.batch_size, within.batch_count if within.shared else 1
        if 1 in map_sizes and together == 1 and (within.uses_forget or batch_size == 1):
            _refuse_a_batch_of_one(batch_size, 0 if within.over == "both" else forget_size)
        needed = 1.5 * together * min(batch_size, within.size(forget_size, sizes.retain)) * sample_bytes
        if needed > (free := devices.free_memory(model.device)):
            raise NotEnoughMemory(
                f"A batch of {batch_size:,} needs about {math.ceil(needed / 1e8) / 10} GB of memory and "
                f"{free // 10**8 / 10} GB is free. It cannot be split while BatchNorm is updating: use a smaller "
                "batch, or freeze BatchNorm."
            )


def _refuse_a_batch_of_one(batch_size: int, forget_size: int) -> None:
    if batch_size == 1:
        cause = "A batch size of 1"
    elif forget_size % batch_size == 1:
        cause = f"With {forget_size} forget samples, batch size {batch_size} leaves a batch of 1, which"
    else:
        return
    raise UserError(
        f"{cause} gives BatchNorm a single value to take statistics of, because this model's feature map is 1×1 at "
        "this input size. Freeze BatchNorm, change the batch size, or use a recipe with a larger input."
    )
