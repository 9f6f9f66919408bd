"""How much memory one sample costs a model, and so how many go into a pass and whether a batch can be run at all."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime import devices
from explorer.engine.samples import Samples
from explorer.errors import NotEnoughMemory, UserError
from explorer.spec.settings import DataSizes, Settings


@dataclass(frozen=True)
class MemoryProfile:
    device: torch.device
    sample_bytes: int  # kept for the backward pass
    weight_bytes: int
    smallest_map: int | None  # values in a channel of one sample, at the BatchNorm layer with the fewest

    @property
    def chunk_size(self) -> int:
        """The samples in one pass without gradients: enough to be efficient, and few enough to cancel promptly."""
        limit = 256 if self.device.type == "cpu" else 2048
        return max(1, min(limit, devices.activation_budget(self.device) // 2 // self.sample_bytes))

    @property
    def micro_batch_size(self) -> int:
        """The samples in one backward pass, where a batch can be split."""
        return max(1, devices.activation_budget(self.device) // self.sample_bytes)

    def updates_statistics(self, settings: Settings) -> bool:
        return settings.batchnorm == "update" and self.smallest_map is not None

    def concurrent_runs(self, wanted: int) -> int:
        """Return how many runs fit in half the free memory, each with weights, gradients and two Adam moments."""
        return max(1, min(wanted, devices.free_memory(self.device) // 2 // (4 * self.weight_bytes)))

    def check(self, settings: Settings, sizes: DataSizes) -> None:
        """Refuse batches that BatchNorm cannot take statistics of: too small, or too large for memory."""
        if not self.updates_statistics(settings):
            return
        for within, forget_size in product({each for epoch in settings.plan for each in epoch.passes}, sizes.requests):
            batch_size, together = within.batch_size or settings.batch_size, within.batch_count if within.shared else 1
            if self.smallest_map == together == 1 and (within.uses_forget or batch_size == 1):
                _refuse_a_batch_of_one(batch_size, 0 if within.over == "both" else forget_size)
            largest = min(batch_size, within.size(forget_size, sizes.retain))
            needed = 1.5 * together * largest * self.sample_bytes
            if needed > (free := devices.free_memory(self.device)):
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


def profile_memory(model: ModelAdapter, samples: Samples) -> MemoryProfile:
    """Measure one forward pass over two samples."""
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.module.parameters()}
    saved: dict[int, Tensor] = {}
    map_sizes: list[int] = []

    def save(tensor: Tensor) -> None:
        if tensor.untyped_storage().data_ptr() not in weights:
            saved[tensor.untyped_storage().data_ptr()] = tensor.detach()

    model.set_mode(update_statistics=False)
    with ExitStack() as hooks, torch.autograd.graph.saved_tensors_hooks(save, lambda _: torch.empty(0)):
        for layer in model.batchnorm_layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: map_sizes.append(x[0][0, 0].numel())))
        model(samples[:2].inputs())
    return MemoryProfile(
        device=samples.device,
        sample_bytes=1 + sum(tensor.nbytes for tensor in saved.values()) // 2,
        weight_bytes=sum(parameter.nbytes for parameter in model.module.parameters()),
        smallest_map=min(map_sizes, default=None),
    )
