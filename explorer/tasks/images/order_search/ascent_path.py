"""The weights along one run of ascent, visited from its last step to its first without keeping them all.

A step is v ← m v + ∇ℓ(θ; batch), θ ← θ + η v. A stretch of steps is cut into at most `MAX_CHECKPOINTS` pieces. Each
piece is then computed again from its checkpoint, and cut in the same way. So memory grows with the logarithm of the
number of steps, and so does the number of times that a step is taken.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from explorer.engine.models.displacement import total_norm
from explorer.engine.setup import Setup
from explorer.engine.trainer import Objective, Term, Trainer
from explorer.engine.unlearning import step_objective
from explorer.pieces.order import ascending_positions, into_batches
from explorer.spec.comparison import RunSpec
from explorer.spec.computed_orders import MOMENTUM
from explorer.spec.costs import STEP_COST
from explorer.steps import Steps, Work
from explorer.tasks.images.classifier import as_classifier

MAX_CHECKPOINTS = 16
Vector = list[Tensor]  # a tensor for each parameter


def add(one: Sequence[Tensor], other: Sequence[Tensor], times: float = 1) -> Vector:
    """Return `one` + `times` × `other`."""
    return list(torch._foreach_add(list(one), list(other), alpha=times))


def norm(vector: Vector) -> float:
    return total_norm(vector).item()


@dataclass(frozen=True)
class State:
    step: int  # how many have been taken
    weights: Vector
    velocity: Vector


class AscentPath:
    def __init__(self, setup: Setup, spec: RunSpec, places: np.ndarray) -> None:
        self.spec = spec
        self.momentum = MOMENTUM[spec.optimizer]
        self.model = as_classifier(setup.original.model).copy()
        self.trainer = Trainer(self.model, spec.precision, False, micro_batch_size=setup.memory.micro_batch_size)
        one_epoch = [setup.splits.forget[batch] for batch in into_batches(ascending_positions(places), spec.batch_size)]
        self.batches = one_epoch * spec.epochs
        weights = [parameter.detach() for parameter in setup.original.model.parameters]
        self.start = State(0, weights, list(map(torch.zeros_like, weights)))
        self.drifts = np.zeros(len(self.batches) + 1)  # ‖θ − θ₀‖ after each number of steps, once they are taken

    @torch.no_grad()
    def load(self, weights: Vector) -> None:
        torch._foreach_copy_(list(self.model.parameters), weights)

    def gradient(self, weights: Vector, objective: Objective) -> Steps[Vector]:
        self.load(weights)
        self.trainer.compute_gradients(objective)
        gradient = [
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            for parameter in self.model.parameters
        ]
        self.model.module.zero_grad()
        yield Work(STEP_COST * sum(len(term.batch) for term in objective.terms))
        return gradient

    def batch_gradient(self, weights: Vector, step: int) -> Steps[Vector]:
        """Return ∇ℓ of a step's batch, with that step's dropout masks."""
        return self.gradient(weights, step_objective(self.spec, [Term(self.batches[step])], step))

    def _advance(self, state: State, until: int) -> Steps[State]:
        for step in range(state.step, until):
            velocity = add((yield from self.batch_gradient(state.weights, step)), state.velocity, self.momentum)
            state = State(step + 1, add(state.weights, velocity, self.spec.lr), velocity)
            self.drifts[state.step] = self.drifts[state.step] or norm(add(state.weights, self.start.weights, -1))
        return state

    def walk_backwards(self, visit: Callable[[State, State], Steps[None]]) -> Steps[None]:
        """Call `visit` with the states before and after each step, from the last step to the first."""
        levels = math.ceil(math.log(max(2, len(self.batches)), MAX_CHECKPOINTS))
        pieces = max(2, math.ceil(len(self.batches) ** (1 / levels)))

        def walk(start: State, end: int) -> Steps[None]:
            states = [start]
            for stop in np.linspace(start.step, end, min(pieces, end - start.step) + 1).round().astype(int)[1:]:
                states.append((yield from self._advance(states[-1], stop)))
            while len(states) > 1:
                after = states.pop()
                is_next = after.step == states[-1].step + 1
                yield from (visit(states[-1], after) if is_next else walk(states[-1], after.step))

        return walk(self.start, len(self.batches))
