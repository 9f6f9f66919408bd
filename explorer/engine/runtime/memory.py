"""How much memory one sample costs a model, and so how many go into a pass."""

from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime import devices
from explorer.engine.samples import Samples


@dataclass(frozen=True)
class MemoryProfile:
    device: torch.device
    sample_bytes: int  # kept for the backward pass
    weight_bytes: int

    @property
    def chunk_size(self) -> int:
        """The samples in one pass without gradients: enough to be efficient, and few enough to cancel promptly."""
        limit = 256 if self.device.type == "cpu" else 2048
        return max(1, min(limit, devices.activation_budget(self.device) // 2 // self.sample_bytes))

    @property
    def micro_batch_size(self) -> int:
        """The samples in one backward pass, where a batch can be split."""
        return max(1, devices.activation_budget(self.device) // self.sample_bytes)

    def concurrent_runs(self, wanted: int) -> int:
        """Return how many runs fit in half the free memory, each with weights, gradients and two Adam moments."""
        return max(1, min(wanted, devices.free_memory(self.device) // 2 // (4 * self.weight_bytes)))


def profile_memory(model: ModelAdapter, samples: Samples) -> MemoryProfile:
    """Measure one forward pass over two samples."""
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.module.parameters()}
    saved: dict[int, Tensor] = {}

    def save(tensor: Tensor) -> None:
        if tensor.untyped_storage().data_ptr() not in weights:
            saved[tensor.untyped_storage().data_ptr()] = tensor.detach()

    model.set_mode(update_statistics=False)
    with torch.autograd.graph.saved_tensors_hooks(save, lambda _: torch.empty(0)):
        model.forward([samples[:2]])
    return MemoryProfile(
        device=samples.device,
        sample_bytes=1 + sum(tensor.nbytes for tensor in saved.values()) // 2,
        weight_bytes=sum(parameter.nbytes for parameter in model.module.parameters()),
    )
