"""What it costs to visit each forget sample at each place of an order: the paper's equation 9, along the real path.

Let λ be the gradient of an objective with respect to the weights, and u its gradient with respect to the velocity.
Going back through a step, u ← η λ + m u and then λ ← λ + H u, where H is the Hessian of that step's batch. Visiting
sample i at that step then changes the objective by u · ∇ℓᵢ over the batch size.

H u and u · ∇ℓᵢ are finite differences along u. That needs no second derivative of the model, and a wide difference
also feels the kinks of a ReLU network, which its exact Hessian misses.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine.evaluator import map_chunks
from explorer.engine.models.adapter import make_dropout
from explorer.engine.samples import Samples
from explorer.engine.unlearning import step_objective
from explorer.steps import Steps, Work
from explorer.tasks.images.order_search.ascent_path import AscentPath, State, Vector, add, norm

ANCHORS = 5  # steps at which all samples go through the model. Between them, their logits are interpolated
SECANT = 0.03  # the width of a finite difference, as a share of the run's drift


@dataclass(frozen=True)
class VisitCosts:
    """Row i, column j is about putting sample i at the place that sample j has now."""

    costs: np.ndarray  # what it adds to the objective
    pulls: np.ndarray  # ‖u‖ ‖p − y‖ over the batch size: how hard the sample then pulls at the final weights


@dataclass(frozen=True)
class _Readout:
    """Some samples' logits, as a linear layer on features. Any dropout mask can then be tried without the model."""

    features: Tensor
    weight: Tensor
    bias: Tensor | float

    def logits(self, masks: Tensor) -> Tensor:
        """Return logits by sample, mask and class."""
        masked_weights = masks.to(self.weight.dtype)[:, None, :] * self.weight
        return (torch.einsum("if,mcf->imc", self.features, masked_weights) + self.bias).double()


def _read_out(path: AscentPath, weights: Vector, samples: Samples, through_head: bool, chunk: int) -> Steps[_Readout]:
    model = path.model

    @torch.no_grad()
    def forward(batch: Samples) -> Tensor:
        logits, features = model.logits_and_features(batch.inputs())
        return (features[0] if through_head else logits).cpu()

    path.load(weights)
    outputs = torch.cat((yield from map_chunks(forward, samples, chunk)))
    if not through_head:
        return _Readout(outputs, torch.eye(model.class_count, dtype=outputs.dtype), 0.0)
    (head,) = model.heads
    assert isinstance(head, nn.Linear)
    bias = 0.0 if head.bias is None else head.bias.detach().cpu().clone()
    return _Readout(outputs, head.weight.detach().cpu().clone(), bias)


@torch.no_grad()
def _masks_can_be_followed(path: AscentPath, samples: Samples) -> bool:
    """Return whether there is dropout, right before one linear layer that gives the logits."""
    model = path.model
    if not (path.spec.ascent_dropout and path.spec.dropout and [*map(type, model.heads)] == [nn.Linear]):
        return False
    logits, (features,) = model.logits_and_features(samples[:2].inputs())
    return features.ndim == 2 and model.heads[0](features).cpu().equal(logits.cpu())


def _anchor_steps(drifts: np.ndarray, count: int) -> list[int]:
    """Spread anchors half by step and half by drift, since ascent moves furthest in its last steps."""
    if count >= len(drifts):
        return list(range(len(drifts)))
    moved = np.maximum.accumulate(drifts)
    progress = moved / (moved[-1] or 1) + np.linspace(0, 1, len(drifts))
    return sorted({int(np.abs(progress - share).argmin()) for share in np.linspace(0, progress[-1], count)})


def visit_costs(
    path: AscentPath,
    final_gradient: Callable[[Vector], Steps[Vector]],
    samples: Samples,
    places: np.ndarray,
    chunk_size: int,
    anchor_count: int = ANCHORS,
    secant: float = SECANT,
) -> Steps[VisitCosts]:
    """Return the costs of some samples at each other's `places`, for the objective whose gradient is given."""
    spec, step_count = path.spec, len(path.batches)
    path.model.set_mode(update_statistics=False)
    through_head = _masks_can_be_followed(path, samples)
    weights_adjoint: Vector = []  # λ
    velocity_adjoint = path.start.velocity  # u
    lengths, anchors = np.zeros(step_count), []  # ‖u‖ at each step
    readouts: dict[int, tuple[_Readout, _Readout]] = {}  # at an anchor's weights, and a secant further along u

    def go_back(before: State, after: State) -> Steps[None]:
        nonlocal weights_adjoint, velocity_adjoint
        step = before.step
        if after.step == step_count:
            weights_adjoint = yield from final_gradient(after.weights)
            anchors.extend(_anchor_steps(path.drifts[:-1], anchor_count))
        velocity_adjoint = add([path.momentum * tensor for tensor in velocity_adjoint], weights_adjoint, spec.lr)
        lengths[step] = norm(velocity_adjoint)
        epsilon = secant * path.drifts[-1] / (lengths[step] or 1)
        shifted = add(before.weights, velocity_adjoint, epsilon)
        if step in anchors:
            here = yield from _read_out(path, before.weights, samples, through_head, chunk_size)
            readouts[step] = here, (yield from _read_out(path, shifted, samples, through_head, chunk_size))
        gradient = add(after.velocity, before.velocity, -path.momentum)
        change = add((yield from path.batch_gradient(shifted, step)), gradient, -1)
        weights_adjoint = add(weights_adjoint, change, 1 / epsilon)

    yield from path.walk_backwards(go_back)

    estimate = VisitCosts(np.zeros((len(samples), len(samples))), np.zeros((len(samples), len(samples))))
    targets = F.one_hot(torch.from_numpy(samples.labels).long(), path.model.class_count)[:, None]
    batch_numbers, seats = np.divmod(places, spec.batch_size)
    for step, batch in enumerate(path.batches):
        columns = np.flatnonzero(batch_numbers == step % (step_count // spec.epochs))
        masks = torch.ones(1, readouts[0][0].features.shape[1])
        if through_head:
            objective = step_objective(spec, [], step)
            masks = make_dropout(objective.dropout_rate, *objective.dropout_seed)(masks.expand(len(batch), -1))
            masks = masks[seats[columns]]
        logits, slopes = _interpolate(readouts, path.drifts, step, masks)
        errors = logits.softmax(2) - targets
        share = lengths[step] / len(batch)
        estimate.costs[:, columns] += share * (errors * slopes).sum(2).numpy() / (secant * path.drifts[-1])
        estimate.pulls[:, columns] += share * errors.norm(dim=2).numpy()
        yield Work(0)
    return estimate


def _interpolate(
    readouts: dict[int, tuple[_Readout, _Readout]], drifts: np.ndarray, step: int, masks: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the logits at a step, and their change over a secant along u, from the two anchors around it."""
    earlier = max(at for at in readouts if at <= step)
    later = min(at for at in readouts if at >= step)
    (first, first_shifted), (last, last_shifted) = (
        [readout.logits(masks) for readout in readouts[at]] for at in (earlier, later)
    )
    by_drift = np.clip((drifts[step] - drifts[earlier]) / (drifts[later] - drifts[earlier] or 1), 0, 1)
    by_step = (step - earlier) / (later - earlier or 1)
    return first.lerp(last, float(by_drift)), (first_shifted - first).lerp(last_shifted - last, by_step)
