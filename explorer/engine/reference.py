"""The model that a request starts from, and what methods ask of it. Each answer is computed once for all orders."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine import devices, layers
from explorer.engine.inputs import Samples
from explorer.engine.precision import autocast
from explorer.tasks import Progress, Task

MOST_KEPT = 200_000  # retain samples whose logits are kept


class Reference:
    def __init__(self, model: nn.Module, forget: Samples, chunk: int, precision: str) -> None:
        self.model, self.forget, self.chunk, self.precision = model, forget, chunk, precision
        self._forget_logits: Tensor | None = None
        self._retain_logits: dict[bytes, Tensor] = {}
        self._salient: list[Tensor] = []

    def _logits(self, samples: Samples) -> Tensor:
        layers.set_mode(self.model, update_statistics=False)
        with torch.no_grad(), autocast(samples.device, self.precision):
            return self.model(samples.tensors()[0])

    def consult(self) -> Task[None]:
        """Compute the forget set's logits, in chunks that no order can change: a batch's size can move last bits."""
        if self._forget_logits is None:
            chunks = []
            for batch in self.forget.batches(self.chunk):
                chunks.append(self._logits(batch))
                yield Progress("measure", 0)
            self._forget_logits = torch.cat(chunks)

    def forget_logits(self, batch: Samples) -> Tensor:
        assert self._forget_logits is not None  # `consult` has run
        return self._forget_logits[devices.upload(np.searchsorted(self.forget.ids, batch.ids), batch.device)]

    def retain_logits(self, batch: Samples) -> Tensor:
        if (key := batch.ids.tobytes()) not in self._retain_logits:
            if len(self._retain_logits) * len(batch) > MOST_KEPT:
                self._retain_logits.clear()
            self._retain_logits[key] = self._logits(batch)
        return self._retain_logits[key]

    def salient(self) -> Task[list[Tensor]]:
        """For each trainable tensor, where the summed forget gradient is larger than the median of all weights."""
        if not self._salient:
            layers.set_mode(self.model, update_statistics=False)
            parameters = layers.trainable(self.model)
            sums = [torch.zeros_like(parameter) for parameter in parameters]
            for batch in self.forget.batches(self.chunk):
                x, y = batch.tensors()
                loss = F.cross_entropy(self.model(x), y, reduction="sum")
                torch._foreach_add_(sums, torch.autograd.grad(loss, parameters, materialize_grads=True))
                yield Progress("measure", 0)
            median = torch.cat([each.abs().flatten().cpu() for each in sums]).median().item()
            self._salient = [each.abs() > median for each in sums]
        return self._salient
