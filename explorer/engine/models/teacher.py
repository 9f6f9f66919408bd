"""The model that a request starts from, which methods learn from or move away from.

Each of its answers is computed once for all orders.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from explorer import random_streams
from explorer.engine.evaluator import Evaluator, map_chunks
from explorer.engine.models.adapter import ModelAdapter, Outputs
from explorer.engine.runtime.precision import autocast
from explorer.engine.samples import Samples
from explorer.spec.costs import STEP_COST
from explorer.steps import Steps, Stopwatch, inside

MAX_CACHED_SAMPLES = 200_000
MAX_CACHED_GRADIENTS = 3  # each is as large as the weights

MakeUntrained = Callable[[ModelAdapter, Samples, int], ModelAdapter]  # from a model, test samples and a seed


class Teacher:
    def __init__(
        self, model: ModelAdapter, forget: Samples, evaluator: Evaluator, make_untrained: MakeUntrained
    ) -> None:
        self.model, self._forget, self._evaluator, self._make_untrained = model, forget, evaluator, make_untrained
        self._forget_logits: Tensor | None = None
        self._batch_logits: dict[bytes, Tensor] = {}
        self._gradients: dict[object, tuple[list[Tensor], float]] = {}  # with the seconds that they took
        self._reused_seconds = 0.0
        self._untrained: dict[int, Teacher] = {}

    def outputs(self, samples: Samples) -> Outputs:
        self.model.set_mode(update_statistics=False)
        with torch.no_grad(), autocast(samples.device, self._evaluator.precision):
            return self.model.forward([samples])[0]

    def _compute_logits(self, samples: Samples) -> Tensor:
        return self.outputs(samples).to_keep

    def cache_forget_logits(self) -> Steps[None]:
        """Compute the forget set's logits in chunks that no order can change, since a batch's size moves last bits."""
        if self._forget_logits is None:
            chunks = yield from map_chunks(self._compute_logits, self._forget, self._evaluator.chunk_size)
            self._forget_logits = torch.cat(chunks)

    def logits(self, batch: Samples) -> Tensor:
        """Return the logits of a batch of training samples or, of a language model, what is kept in their place."""
        if self._forget_logits is not None and np.isin(batch.ids, self._forget.ids).all():
            return self._forget_logits[batch.upload(np.searchsorted(self._forget.ids, batch.ids))]
        key = batch.ids.tobytes()
        if key not in self._batch_logits:
            if len(self._batch_logits) * len(batch) > MAX_CACHED_SAMPLES:
                self._batch_logits.clear()
            self._batch_logits[key] = self._compute_logits(batch)
        return self._batch_logits[key]

    def untrained(self, seed: int) -> "Teacher":
        """Return a teacher of the same architecture, whose layers have their initial weights."""
        if seed not in self._untrained:
            model = self._make_untrained(self.model, self._evaluator.splits.test, seed)
            self._untrained = {seed: Teacher(model, self._forget, self._evaluator, self._make_untrained)}
        return self._untrained[seed]

    def _cached(self, key: object, compute: Callable[[], Steps[list[Tensor]]]) -> Steps[list[Tensor]]:
        if key in self._gradients:
            self._reused_seconds += self._gradients[key][1]
            return self._gradients[key][0]
        stopwatch = Stopwatch()
        self.model.set_mode(update_statistics=False)
        result = yield from inside(stopwatch.running, compute())
        self._gradients = dict([*self._gradients.items(), (key, (result, stopwatch.seconds))][-MAX_CACHED_GRADIENTS:])
        return result

    def pop_reused_seconds(self) -> float:
        """Return how long it once took to compute the gradients that were found ready since the last call."""
        seconds, self._reused_seconds = self._reused_seconds, 0.0
        return seconds

    def _summed_gradient(self, samples: Samples) -> Steps[list[Tensor]]:
        parameters = self.model.parameters
        sums = [torch.zeros_like(parameter) for parameter in parameters]

        def accumulate(chunk: Samples) -> None:
            loss = self.model.forward([chunk.on(self.model.device)])[0].summed_loss
            torch._foreach_add_(sums, torch.autograd.grad(loss, parameters, materialize_grads=True))

        yield from map_chunks(accumulate, samples, self._evaluator.chunk_size, STEP_COST)
        return sums

    def forget_gradient(self) -> Steps[list[Tensor]]:
        """Return the gradient of the cross-entropy, summed over the forget set, for each trainable tensor."""
        return self._cached("forget", lambda: self._summed_gradient(self._forget))

    def importance(self, sets: Sequence[Samples], batch_size: int, seed: int | None) -> Steps[list[Tensor]]:
        """Return the square of each batch's mean gradient, averaged over the batches of some sets.

        This is the estimate of the Fisher information's diagonal that SSD's code makes. Each set is shuffled or,
        without a seed, sorted by class.
        """

        def arranged(samples: Samples) -> Samples:
            if seed is None:
                return samples[np.argsort(samples.labels, kind="stable")]
            return samples[np.random.RandomState([seed, random_streams.IMPORTANCE_BATCHES]).permutation(len(samples))]

        def compute() -> Steps[list[Tensor]]:
            batches = [batch for samples in sets for batch in arranged(samples).batches(batch_size)]
            means = [torch.zeros_like(parameter) for parameter in self.model.parameters]
            for batch in batches:
                summed = yield from self._summed_gradient(batch)
                torch._foreach_addcmul_(means, summed, summed, 1 / (len(batch) ** 2 * len(batches)))
            return means

        return self._cached((*(samples.ids.tobytes() for samples in sets), batch_size, seed), compute)
