"""The model that a request starts from, which methods learn from or move away from.

Each of its answers is computed once for all orders.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.engine.evaluator import Evaluator, map_chunks
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime.precision import autocast
from explorer.engine.samples import Samples
from explorer.engine.trainer import STEP_COST
from explorer.tasks import Task

MAX_CACHED_SAMPLES = 200_000


class Teacher:
    def __init__(self, model: ModelAdapter, forget: Samples, evaluator: Evaluator) -> None:
        self.model, self._forget, self._evaluator = model, forget, evaluator
        self._forget_logits: Tensor | None = None
        self._batch_logits: dict[bytes, Tensor] = {}
        self._forget_gradient: list[Tensor] | None = None

    def _compute_logits(self, samples: Samples) -> Tensor:
        self.model.set_mode(update_statistics=False)
        with torch.no_grad(), autocast(samples.device, self._evaluator.precision):
            return self.model(samples.inputs())

    def cache_forget_logits(self) -> Task[None]:
        """Compute the forget set's logits in chunks that no order can change, since a batch's size moves last bits."""
        if self._forget_logits is None:
            chunks = yield from map_chunks(self._compute_logits, self._forget, self._evaluator.chunk_size)
            self._forget_logits = torch.cat(chunks)

    def logits(self, batch: Samples) -> Tensor:
        """Return the logits of a batch of training samples."""
        if self._forget_logits is not None and np.isin(batch.ids, self._forget.ids).all():
            return self._forget_logits[batch.upload(np.searchsorted(self._forget.ids, batch.ids))]
        key = batch.ids.tobytes()
        if key not in self._batch_logits:
            if len(self._batch_logits) * len(batch) > MAX_CACHED_SAMPLES:
                self._batch_logits.clear()
            self._batch_logits[key] = self._compute_logits(batch)
        return self._batch_logits[key]

    def forget_gradient(self) -> Task[list[Tensor]]:
        """Return the gradient of the cross-entropy, summed over the forget set, for each trainable tensor."""
        if self._forget_gradient is None:
            parameters = self.model.parameters
            sums = [torch.zeros_like(parameter) for parameter in parameters]

            def accumulate(chunk: Samples) -> None:
                inputs, labels = chunk.tensors()
                loss = F.cross_entropy(self.model(inputs), labels, reduction="sum")
                torch._foreach_add_(sums, torch.autograd.grad(loss, parameters, materialize_grads=True))

            self.model.set_mode(update_statistics=False)
            yield from map_chunks(accumulate, self._forget, self._evaluator.chunk_size, STEP_COST)
            self._forget_gradient = sums
        return self._forget_gradient
