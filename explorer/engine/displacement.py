"""How far, and which way, a model has moved from its base."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine import layers

SKETCH = 64


def norm(tensors: list[Tensor]) -> Tensor:
    return torch.linalg.vector_norm(torch.stack(torch._foreach_norm(tensors)))


class Displacement:
    def __init__(self, base: nn.Module) -> None:
        self.origin = [parameter.detach() for parameter in layers.trainable(base)]
        stream = np.random.RandomState(0)
        self.signs = [
            torch.from_numpy(2 * stream.randint(2, size=start.numel(), dtype=np.int8) - 1).to(start.device)
            for start in self.origin
        ]

    @torch.no_grad()
    def drift(self, model: nn.Module) -> Tensor:
        """‖θ − θ₀‖, left on the device."""
        now: list[Tensor] = [*layers.trainable(model)]
        if not now[0].is_cpu:
            return norm([*torch._foreach_sub(now, self.origin)])
        # One difference at a time stays in the processor's cache.
        return norm([torch.dist(parameter, start) for parameter, start in zip(now, self.origin, strict=True)])

    @torch.no_grad()
    def sketch(self, model: nn.Module) -> list[float]:
        """A count sketch of θ − θ₀: linear, and it keeps distances to about a tenth."""
        buckets = []
        for parameter, start, signs in zip(layers.trainable(model), self.origin, self.signs, strict=True):
            signed = (parameter - start).flatten() * signs
            buckets.append(F.pad(signed, (0, -len(signed) % SKETCH)).view(-1, SKETCH).sum(0))
        return torch.stack(buckets).sum(0).tolist()
