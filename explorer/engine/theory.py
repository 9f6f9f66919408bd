"""The paper's appendix, measured where it applies: float64, plain SGD, frozen statistics, no dropout."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from explorer.engine.inputs import Samples
from explorer.engine.problem import Problem
from explorer.reports import Gap, PairCheck, Rise, TheoryCheck
from explorer.tasks import Progress, Task, progress_span

Loss = Callable[[Tensor], Tensor]
PAIR_RATES = np.logspace(-8, -1, 22).tolist()
EPOCH_RATES = np.logspace(-8, -3, 11).tolist()
POWER_ITERATIONS = 60
RETAIN_SAMPLE = 256


class Landscape:
    """A model's losses as functions of one flat float64 vector θ."""

    def __init__(self, model: nn.Module) -> None:
        self.model = copy.deepcopy(model).cpu().double().eval()
        self.shapes = {name: parameter.shape for name, parameter in self.model.named_parameters()}
        self.origin = torch.cat([parameter.detach().flatten() for parameter in self.model.parameters()])

    def loss(self, samples: Samples) -> Loss:
        x, y = (tensor.cpu() for tensor in samples.tensors())

        def at(theta: Tensor) -> Tensor:
            pieces = theta.split([shape.numel() for shape in self.shapes.values()])
            weights = {
                name: piece.view(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
            }
            with sdpa_kernel(SDPBackend.MATH):  # the fused attention kernels have no second derivative
                return F.cross_entropy(functional_call(self.model, weights, x.double()), y)

        return at


def gradient(loss: Loss, theta: Tensor) -> Tensor:
    theta = theta.detach().requires_grad_()
    return torch.autograd.grad(loss(theta), theta)[0]


def hessian(loss: Loss, theta: Tensor) -> Callable[[Tensor], Tensor]:
    """v ↦ ∇²ℓ(θ) v, without forming the matrix."""
    theta = theta.detach().requires_grad_()
    (g,) = torch.autograd.grad(loss(theta), theta, create_graph=True)
    return lambda v: torch.autograd.grad(g, theta, v, retain_graph=True)[0]


def spectral_norm(product: Callable[[Tensor], Tensor], size: int, iterations: int = POWER_ITERATIONS) -> float:
    """‖H‖ by power iteration, which approaches it from below."""
    v = torch.from_numpy(np.random.RandomState(0).randn(size))
    for _ in range(iterations):
        v = product(F.normalize(v, dim=0, eps=1e-300))
    return float(v.norm())


def path(losses: list[Loss], origin: Tensor, eta: float) -> list[Tensor]:
    """θ − θ₀ after each step of equation 1. Summing the steps apart from θ₀ keeps their small digits."""
    moved = [torch.zeros_like(origin)]
    for loss in losses:
        moved.append(moved[-1] + eta * gradient(loss, origin + moved[-1]))
    return moved


def interaction(losses: list[Loss], origin: Tensor) -> Tensor:
    """Equation 11 without its η²: Σ_{t<s} H_s g_t, as one product a step with the sum of the earlier gradients."""
    earlier, total = torch.zeros_like(origin), torch.zeros_like(origin)
    for loss in losses:
        total += hessian(loss, origin)(earlier)
        earlier = earlier + gradient(loss, origin)
    return total


def _finite(row: Gap | Rise) -> bool:
    return bool(np.isfinite(list(row.model_dump().values())).all())


def order_gap(losses: list[Loss], origin: Tensor, rates: list[float]) -> Task[list[Gap]]:
    """The measured gap between an order's end point and its reverse's, against the second-order prediction.

    For two losses i, j the prediction is equation 9, η² (H_j g_i − H_i g_j).
    """
    coefficient = interaction(losses, origin) - interaction(losses[::-1], origin)
    rows = []
    for index, eta in enumerate(rates):
        measured = path(losses, origin, eta)[-1] - path(losses[::-1], origin, eta)[-1]
        predicted = eta**2 * coefficient
        row = Gap(
            eta=eta,
            measured=float(measured.norm()),
            predicted=float(predicted.norm()),
            error=float((measured - predicted).norm()),
            cosine=float(F.cosine_similarity(measured, predicted, dim=0, eps=1e-300)),
        )
        if _finite(row):
            rows.append(row)
        yield Progress("measure", index / len(rates))
    return rows


def bound(first: Loss, second: Loss, origin: Tensor) -> float:
    """Equation 10 without its η²: ‖H_j‖ ‖g_i‖ + ‖H_i‖ ‖g_j‖."""
    return sum(
        spectral_norm(hessian(j, origin), len(origin)) * float(gradient(i, origin).norm())
        for i, j in ((first, second), (second, first))
    )


def retain_rise(retain: Loss, origin: Tensor, moves: list[Tensor], points: int = 12) -> Task[list[Rise]]:
    """Along a path: the rise in retain loss, equation 12's ½ Δᵀ H Δ, and the first-order term gᵀ Δ that it drops."""
    g, product, start = gradient(retain, origin), hessian(retain, origin), float(retain(origin))
    rows = []
    for step in np.unique(np.linspace(0, len(moves) - 1, points).round().astype(int)).tolist():
        move = moves[step]
        row = Rise(
            step=step,
            measured=float(retain(origin + move)) - start,
            first_order=float(g @ move),
            second_order=float(move @ product(move)) / 2,
        )
        if _finite(row):
            rows.append(row)
        yield Progress("measure", step / len(moves))
    return rows


def two_samples(problem: Problem, samples: Samples) -> Task[PairCheck]:
    """Equations 9 and 10."""
    landscape = Landscape(problem.model)
    first, second = map(landscape.loss, samples.batches(1))
    return PairCheck(
        samples=samples.ids.tolist(),
        parameters=len(landscape.origin),
        pair=(yield from order_gap([first, second], landscape.origin, PAIR_RATES)),
        bound=bound(first, second, landscape.origin),
        provenance=problem.provenance,
    )


def appendix(
    problem: Problem, pair: PairCheck, low_high: list[Samples], eta: float, entropy: np.ndarray, norms: np.ndarray
) -> Task[TheoryCheck]:
    """Equations 11 and 12. High → Low is the same batches backwards, so that the first-order terms cancel exactly."""
    landscape = Landscape(problem.model)
    origin, high_low = landscape.origin, [landscape.loss(batch) for batch in reversed(low_high)]
    sample, moves = problem.retain.stratified(RETAIN_SAMPLE), path(high_low, origin, eta)
    return TheoryCheck(
        **dict(pair),
        steps=len(high_low),
        retain_size=len(sample),
        epoch=(yield from progress_span(order_gap(high_low, origin, EPOCH_RATES), "measure", 0, 0.7)),
        retain=(yield from progress_span(retain_rise(landscape.loss(sample), origin, moves), "measure", 0.7, 1)),
        entropy=entropy.tolist(),
        grad_norm=norms.tolist(),
    )
