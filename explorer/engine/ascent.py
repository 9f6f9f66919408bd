"""The loop that every method shares: steps on the forget set, in a given order, one request after another."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine import devices, layers, proxies
from explorer.engine.displacement import norm
from explorer.engine.inputs import Samples
from explorer.engine.methods import METHODS, Loss, Targets
from explorer.engine.precision import autocast
from explorer.engine.problem import Problem
from explorer.records import Step, Visit
from explorer.spec.orders import ORDERS
from explorer.spec.settings import RunSpec
from explorer.tasks import Task

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd-momentum": partial(torch.optim.SGD, momentum=0.9, fused=True),
    "sgd": partial(torch.optim.SGD, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
}


@dataclass(frozen=True)
class _Term:
    """`weight` × the mean of `loss` over a batch of `size`, of which `samples` may be a piece."""

    samples: Samples
    size: int
    weight: float
    loss: Loss
    original: Callable[[Samples], Tensor]


class Ascent:
    """One run's own copy of the base model, and the steps that move it."""

    def __init__(self, problem: Problem, spec: RunSpec, scores: np.ndarray) -> None:
        self.problem, self.spec, self.scores = problem, spec, scores
        self.method = problem.own_methods.get(spec.method) or METHODS[spec.method]
        self._arrange = problem.own_orders.get(spec.order) or ORDERS[spec.order].arrange
        self.model: nn.Module = copy.deepcopy(problem.model)
        for layer in layers.batchnorms(self.model):
            layer.momentum = spec.bn_momentum
        self.parameters = layers.trainable(self.model)
        self.optimizer = OPTIMIZERS[spec.optimizer](self.parameters, spec.lr)
        self.reference, self.masks = problem.reference, list[Tensor]()
        self.retain_batches = problem.retain_batches(spec.batch_size, spec.seed) if spec.alpha else []
        self.schedule = spec.schedule(problem.request_sizes)
        self.batches, self.total = self._arranged(0), sum(self.schedule)
        self.steps: list[Step] = []  # the finite ones that have been read back
        self.diverged = False
        self.id, self._earlier = spec.id, 0  # steps of the requests before this one
        self._shifts: np.ndarray | None = None
        self._unread: list[Tensor] = []
        self._one = torch.ones((), device=problem.device)  # or every backward pass would fill a new one

    def _arranged(self, epoch: int) -> list[Samples]:
        request, within = divmod(epoch, self.spec.epochs)
        own = self.problem.requests[request]
        batches = self._arrange(self.scores[own], self.spec.batch_size, self.spec.seed, within)
        return [self.problem.forget[own[positions]] for positions in batches]

    def begin(self, epoch: int) -> Task[None]:
        """Put an epoch's batches in order, and report them unless they are the last epoch's."""
        problem, spec, (request, within) = self.problem, self.spec, divmod(epoch, self.spec.epochs)
        if request and not within:  # as a run of its own would start from these weights
            self.optimizer = OPTIMIZERS[spec.optimizer](self.parameters, spec.lr)
            self.reference = problem.refer_to(copy.deepcopy(self.model), request)
            self._earlier = sum(self.schedule[:epoch])
        if epoch and (spec.rescore or not within) and proxies.computable(problem, spec):
            self.scores = yield from proxies.rescore(problem, self.model, spec)
        if self.method.taught:
            yield from self.reference.consult()
        if self.method.salient:
            self.masks = yield from self.reference.salient()
        before, self.batches = self.batches, self._arranged(epoch)
        rows = [batch.ids.tolist() for batch in self.batches]
        if epoch == 0 or rows != [batch.ids.tolist() for batch in before]:
            yield Visit(self.id, epoch, rows)

    def _wrong(self, samples: Samples) -> Tensor:
        """Drawn once for each sample, from the seed."""
        classes = len(self.problem.classes)
        if self._shifts is None:
            self._shifts = np.random.RandomState([self.spec.seed, 3]).randint(1, classes, len(samples.targets))
        return devices.upload((samples.labels + self._shifts[samples.ids]) % classes, samples.device)

    def _passes(self, taken: int) -> list[list[_Term]]:
        """The terms of each forward pass. The retain batch is first, so that its dropout is the same in every order."""
        spec, method, terms = self.spec, self.method, []
        if spec.alpha > 0:
            batch = self.retain_batches[taken % len(self.retain_batches)].on(self.problem.device)
            terms.append(_Term(batch, len(batch), spec.alpha, method.retain, self.reference.retain_logits))
        if spec.alpha < 1:
            batch = self.batches[taken % len(self.batches)]
            terms.append(_Term(batch, len(batch), 1 - spec.alpha, method.forget, self.reference.forget_logits))
        if self.problem.footprint.updates_statistics(spec) and spec.shared_pass:
            return [terms]
        most = self.problem.footprint.piece(spec)
        return [[replace(term, samples=piece)] for term in terms for piece in term.samples.batches(most)]

    def _backward(self, terms: list[_Term], dropout: Callable[[Tensor], Tensor]) -> list[tuple[Loss, Tensor]]:
        """Add the gradient of one pass. Returns each term's part of its batch's cross-entropy."""
        inputs, labels = zip(*(term.samples.tensors() for term in terms), strict=True)
        objectives, entropies = [], []
        with autocast(self.problem.device, self.spec.precision):
            logits = layers.forward(self.model, torch.cat(inputs) if len(terms) > 1 else inputs[0], dropout)
            for term, own, y in zip(terms, logits.split(list(map(len, labels))), labels, strict=True):
                targets = Targets(y, partial(self._wrong, term.samples), partial(term.original, term.samples))
                objectives.append(term.weight * term.loss(own, targets) / term.size)
                entropies.append((term.loss, F.cross_entropy(own.detach(), y, reduction="sum") / term.size))
        sum(objectives[1:], objectives[0]).backward(self._one, inputs=self.parameters)
        return entropies

    def step(self, number: int) -> None:
        """Lower the method's loss. Recorded are the last batch's cross-entropy, and the gradient before clipping."""
        spec, taken = self.spec, number - 1 - self._earlier
        dropout = layers.dropout(spec.dropout if spec.ascent_dropout else 0, spec.seed, taken + 1, 2)
        layers.set_mode(self.model, update_statistics=spec.batchnorm == "update")
        entropies = [each for terms in self._passes(taken) for each in self._backward(terms, dropout)]
        for parameter, mask in zip(self.parameters, self.masks, strict=False):
            if parameter.grad is not None:
                parameter.grad.mul_(mask)
        grad_norm = norm([parameter.grad for parameter in self.parameters if parameter.grad is not None])
        if spec.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.parameters, spec.clip_norm, grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        losses = [value for loss, value in entropies if loss is entropies[-1][0]]
        self._unread.append(
            torch.stack([sum(losses[1:], losses[0]), grad_norm, self.problem.displacement.drift(self.model)])
        )

    def read(self) -> Iterable[Step]:
        """Fetch the buffered steps from the device at once, up to the first that is not finite."""
        known = len(self.steps)
        for row in torch.stack(self._unread).tolist() if self._unread else []:
            self.diverged = self.diverged or not all(map(math.isfinite, row))
            if not self.diverged:
                self.steps.append(Step(self.id, len(self.steps) + 1, *row))
        self._unread.clear()
        return self.steps[known:]

    def marks(self, per_epoch: int) -> set[int]:
        """Steps spread evenly through each epoch, its last among them."""
        return {
            end - size + math.ceil(size * (index + 1) / per_epoch)
            for size, end in zip(self.schedule, accumulate(self.schedule), strict=True)
            for index in range(per_epoch)
        }
