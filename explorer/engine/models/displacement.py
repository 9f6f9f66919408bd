"""How far, and which way, a model's weights have moved from the original's."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.engine.models.adapter import ModelAdapter

SKETCH_SIZE = 64


def total_norm(tensors: list[Tensor]) -> Tensor:
    return torch.linalg.vector_norm(torch.stack(torch._foreach_norm(tensors)))


class Displacement:
    def __init__(self, original: ModelAdapter) -> None:
        self.origin = [parameter.detach() for parameter in original.parameters]
        stream = np.random.RandomState(0)
        signs = (2 * stream.randint(2, size=start.numel(), dtype=np.int8) - 1 for start in self.origin)
        self.signs = [torch.from_numpy(own).to(start.device) for own, start in zip(signs, self.origin, strict=True)]

    @torch.no_grad()
    def drift(self, model: ModelAdapter) -> Tensor:
        """Return ‖θ − θ₀‖, left on the device."""
        now: list[Tensor] = [*model.parameters]
        if not now[0].is_cpu:
            return total_norm([*torch._foreach_sub(now, self.origin)])
        # One difference at a time stays in the processor's cache.
        return total_norm([torch.dist(parameter, start) for parameter, start in zip(now, self.origin, strict=True)])

    @torch.no_grad()
    def sketch(self, model: ModelAdapter) -> list[float]:
        """Return a count sketch of θ − θ₀. It is linear, and keeps distances to about a tenth."""
        buckets = []
        for parameter, start, signs in zip(model.parameters, self.origin, self.signs, strict=True):
            signed = (parameter - start).flatten() * signs
            buckets.append(F.pad(signed, (0, -len(signed) % SKETCH_SIZE)).view(-1, SKETCH_SIZE).sum(0))
        return torch.stack(buckets).sum(0).tolist()
