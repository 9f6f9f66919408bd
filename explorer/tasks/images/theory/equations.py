"""The paper's equations 9 to 12, where they apply: float64, plain SGD, frozen statistics, no dropout."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from explorer.engine.samples import Samples
from explorer.records.theory_checks import Gap, Rise
from explorer.tasks.images.classifier import Classifier

Loss = Callable[[Tensor], Tensor]
POWER_ITERATIONS = 60


class Landscape:
    """A model's losses as functions of one flat float64 vector θ."""

    def __init__(self, model: Classifier) -> None:
        self.model, self.pick_output = model.copy().module.cpu().double().eval(), model.pick_output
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
                return F.cross_entropy(self.pick_output(functional_call(self.model, weights, x.double())), y)

        return at


def gradient(loss: Loss, theta: Tensor) -> Tensor:
    theta = theta.detach().requires_grad_()
    return torch.autograd.grad(loss(theta), theta)[0]


def hessian(loss: Loss, theta: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the function v ↦ ∇²ℓ(θ) v, without forming the matrix."""
    theta = theta.detach().requires_grad_()
    (g,) = torch.autograd.grad(loss(theta), theta, create_graph=True)
    return lambda v: torch.autograd.grad(g, theta, v, retain_graph=True)[0]


def spectral_norm(product: Callable[[Tensor], Tensor], size: int, iterations: int = POWER_ITERATIONS) -> float:
    """Estimate ‖H‖ by power iteration, which approaches it from below."""
    v = torch.from_numpy(np.random.RandomState(0).randn(size))
    for _ in range(iterations):
        v = product(F.normalize(v, dim=0, eps=1e-300))
    return float(v.norm())


def path(losses: list[Loss], origin: Tensor, eta: float) -> list[Tensor]:
    """Return θ − θ₀ after each step of equation 1. Summing the steps apart from θ₀ keeps their small digits."""
    moved = [torch.zeros_like(origin)]
    for loss in losses:
        moved.append(moved[-1] + eta * gradient(loss, origin + moved[-1]))
    return moved


def interaction(losses: list[Loss], origin: Tensor) -> Tensor:
    """Return equation 11 without its η², Σ_{t<s} H_s g_t, by one product a step with the sum of earlier gradients."""
    earlier, total = torch.zeros_like(origin), torch.zeros_like(origin)
    for loss in losses:
        total += hessian(loss, origin)(earlier)
        earlier = earlier + gradient(loss, origin)
    return total


def order_gaps(losses: list[Loss], origin: Tensor, rates: list[float]) -> Iterator[Gap]:
    """Yield, for each rate, the gap between the ends of an order and of its reverse, and its prediction.

    For two losses i, j the prediction is equation 9, η² (H_j g_i − H_i g_j).
    """
    coefficient = interaction(losses, origin) - interaction(losses[::-1], origin)
    for eta in rates:
        measured = path(losses, origin, eta)[-1] - path(losses[::-1], origin, eta)[-1]
        predicted = eta**2 * coefficient
        yield Gap(
            eta=eta,
            measured=float(measured.norm()),
            predicted=float(predicted.norm()),
            error=float((measured - predicted).norm()),
            cosine=float(F.cosine_similarity(measured, predicted, dim=0, eps=1e-300)),
        )


def bound(first: Loss, second: Loss, origin: Tensor) -> float:
    """Return equation 10 without its η²: ‖H_j‖ ‖g_i‖ + ‖H_i‖ ‖g_j‖."""
    return sum(
        spectral_norm(hessian(j, origin), len(origin)) * float(gradient(i, origin).norm())
        for i, j in ((first, second), (second, first))
    )


def retain_rise(retain: Loss, origin: Tensor, moves: list[Tensor], points: int = 12) -> Iterator[Rise]:
    """Yield the rise in retain loss along a path, equation 12's ½ Δᵀ H Δ, and the term gᵀ Δ that it drops."""
    g, product, start = gradient(retain, origin), hessian(retain, origin), float(retain(origin))
    for step in np.unique(np.linspace(0, len(moves) - 1, points).round().astype(int)).tolist():
        move = moves[step]
        yield Rise(
            step=step,
            measured=float(retain(origin + move)) - start,
            first_order=float(g @ move),
            second_order=float(move @ product(move)) / 2,
        )
