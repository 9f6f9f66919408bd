"""Gradient ascent on the forget set, in a given order."""

import copy
import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine import devices, layers, proxies
from explorer.engine.displacement import norm
from explorer.engine.inputs import Samples
from explorer.engine.methods import ASCENT, Method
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


class Ascent:
    """One run's own copy of the base model, and the steps that move it."""

    def __init__(self, problem: Problem, spec: RunSpec, scores: np.ndarray, method: Method = ASCENT) -> None:
        self.problem, self.spec, self.scores, self.method = problem, spec, scores, method
        self.model: nn.Module = copy.deepcopy(problem.model)
        for layer in layers.batchnorms(self.model):
            layer.momentum = spec.bn_momentum
        self.parameters = method.parameters(self.model)
        self.optimizer = OPTIMIZERS[spec.optimizer](self.parameters, spec.lr)
        self.batches = self._arranged(0)
        self.total = spec.steps(len(problem.forget))
        self.steps: list[Step] = []  # the finite ones that have been read back
        self.diverged = False
        self._id = spec.id
        self._unread: list[Tensor] = []

    def _arranged(self, epoch: int) -> list[Samples]:
        batches = ORDERS[self.spec.order].arrange(self.scores, self.spec.batch_size, self.spec.seed, epoch)
        return [self.problem.forget[positions] for positions in batches]

    def begin(self, epoch: int) -> Task[None]:
        """Put an epoch's batches in order, and report them unless they are the last epoch's."""
        if epoch and self.spec.rescore:
            self.scores = yield from proxies.rescore(self.problem, self.model, self.spec)
        before, self.batches = self.batches, self._arranged(epoch)
        rows = [batch.ids.tolist() for batch in self.batches]
        if epoch == 0 or rows != [batch.ids.tolist() for batch in before]:
            yield Visit(self._id, epoch, rows)

    def step(self, number: int) -> None:
        """Lower the method's mean loss on the next batch. Recorded are its cross-entropy and unclipped gradient."""
        spec, batch = self.spec, self.batches[(number - 1) % len(self.batches)]
        dropout = layers.dropout(spec.dropout if spec.ascent_dropout else 0, spec.seed, number, 2)
        layers.set_mode(self.model, update_statistics=spec.batchnorm == "update")
        losses = []
        for piece in batch.batches(self.problem.footprint.piece(spec)):
            x, y = piece.tensors()
            with devices.autocast(x.device, spec.precision):
                logits = layers.forward(self.model, x, dropout)
                objective = self.method.loss(logits, y) / len(batch)
                losses.append(F.cross_entropy(logits.detach(), y, reduction="sum") / len(batch))
            objective.backward(inputs=self.parameters)
        grad_norm = norm([parameter.grad for parameter in self.parameters if parameter.grad is not None])
        if spec.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.parameters, spec.clip_norm, grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self._unread.append(
            torch.stack([sum(losses[1:], losses[0]), grad_norm, self.problem.displacement.drift(self.model)])
        )

    def read(self) -> Iterable[Step]:
        """Fetch the buffered steps from the device at once, up to the first that is not finite."""
        known = len(self.steps)
        for row in torch.stack(self._unread).tolist() if self._unread else []:
            self.diverged = self.diverged or not all(map(math.isfinite, row))
            if not self.diverged:
                self.steps.append(Step(self._id, len(self.steps) + 1, *row))
        self._unread.clear()
        return self.steps[known:]

    def marks(self, per_epoch: int) -> set[int]:
        """Steps spread evenly through each epoch, its last among them."""
        size = len(self.batches)
        within = {math.ceil(size * (index + 1) / per_epoch) for index in range(per_epoch)}
        return {epoch * size + step for epoch in range(self.spec.epochs) for step in within}
