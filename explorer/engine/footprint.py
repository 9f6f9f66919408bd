"""What one sample costs a model, and whether a batch can be run at all."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from explorer.engine import devices, layers
from explorer.engine.inputs import Samples
from explorer.errors import NotEnoughMemory, UserError
from explorer.spec.settings import Settings


@dataclass(frozen=True)
class Footprint:
    device: torch.device
    sample_bytes: int  # kept for the backward pass
    weight_bytes: int
    smallest_map: int | None  # values in a channel of one sample, at the BatchNorm layer with the fewest

    @property
    def chunk(self) -> int:
        """Samples in one pass without gradients: enough to be efficient, few enough to cancel promptly."""
        most = 256 if self.device.type == "cpu" else 2048
        return max(1, min(most, devices.activation_budget(self.device) // 2 // self.sample_bytes))

    def updates_statistics(self, settings: Settings) -> bool:
        return settings.batchnorm == "update" and self.smallest_map is not None

    def piece(self, settings: Settings) -> int:
        """Samples in one backward pass. Splitting a batch is exact unless BatchNorm takes its statistics."""
        if self.updates_statistics(settings):
            return settings.batch_size
        return max(1, devices.activation_budget(self.device) // self.sample_bytes)

    def together(self, runs: int) -> int:
        """How many runs fit in half the free memory, each with weights, gradients and two Adam moments."""
        return max(1, min(runs, devices.free_memory(self.device) // 2 // (4 * self.weight_bytes)))

    def check(self, settings: Settings, request_sizes: list[int]) -> None:
        for size in request_sizes if self.updates_statistics(settings) else []:
            self._check(settings, size, settings.batches_a_step if settings.shared_pass else 1)

    def _check(self, settings: Settings, forget_size: int, joined: int) -> None:
        if self.smallest_map == joined == 1 and (settings.batch_size == 1 or forget_size % settings.batch_size == 1):
            cause = "A batch size of 1"
            if settings.batch_size > 1:
                cause = (
                    f"With {forget_size} forget samples, batch size {settings.batch_size} leaves a batch of 1, which"
                )
            raise UserError(
                f"{cause} gives BatchNorm a single value to take statistics of, because this model's feature map is "
                "1×1 at this input size. Freeze BatchNorm, change the batch size, or use a recipe with a larger input."
            )
        needed, free = (
            1.5 * joined * min(settings.batch_size, forget_size) * self.sample_bytes,
            devices.free_memory(self.device),
        )
        if needed > free:
            raise NotEnoughMemory(
                f"A batch of {settings.batch_size:,} needs about {math.ceil(needed / 1e8) / 10} GB of memory and "
                f"{free // 10**8 / 10} GB is free. It cannot be split while BatchNorm is updating: use a smaller "
                "batch, or freeze BatchNorm."
            )


def measure(model: nn.Module, samples: Samples) -> Footprint:
    parameters = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    kept: dict[int, Tensor] = {}
    maps: list[int] = []

    def keep(tensor: Tensor) -> None:
        if tensor.untyped_storage().data_ptr() not in parameters:
            kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

    layers.set_mode(model, update_statistics=False)
    with ExitStack() as hooks, torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)):
        for layer in layers.batchnorms(model):
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: maps.append(x[0][0, 0].numel())))
        model(samples[:2].tensors()[0])
    sample_bytes = 1 + sum(tensor.nbytes for tensor in kept.values()) // 2
    return Footprint(samples.device, sample_bytes, sum(p.nbytes for p in model.parameters()), min(maps, default=None))
