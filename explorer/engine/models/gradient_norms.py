"""Exact per-sample gradient norms, mostly without forming a per-sample gradient.

A linear map's gradient for one sample is Gᵀ A, from its inputs A and output gradients G, with a row for each
position. Its squared norm is also ⟨A Aᵀ, G Gᵀ⟩, which is far cheaper where there are few positions.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine.samples import Samples


def _product(a: Tensor, g: Tensor, bias: bool) -> Tensor:
    positions, inputs, outputs = a.shape[1], a.shape[2], g.shape[2]
    if positions * (inputs + outputs) < inputs * outputs:
        squares = ((a @ a.mT) * (g @ g.mT)).sum((1, 2))
    else:
        squares = (g.mT @ a).square().sum((1, 2))
    return squares + g.sum(1).square().sum(1) if bias else squares


def _rows(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1, x.shape[-1])


def _linear(layer: nn.Linear, x: Tensor, g: Tensor) -> Tensor:
    return _product(_rows(x), _rows(g), layer.bias is not None)


def _convolution(layer: nn.Conv2d, x: Tensor, g: Tensor) -> Tensor:
    (height, width), (above, beside) = layer.kernel_size, map(int, layer.padding)
    padded = F.pad(x.movedim(1, -1), (0, 0, beside, beside, above, above))
    # With channels last, a patch is a few contiguous runs: much faster to gather than with F.unfold.
    patches = padded.unfold(1, height, layer.stride[0]).unfold(2, width, layer.stride[1]).movedim(3, -1)
    return _product(_rows(patches.flatten(3)), _rows(g.movedim(1, -1)), layer.bias is not None)


def _scale_and_shift(normalized: Tensor, g: Tensor) -> Tensor:
    return _rows(normalized * g).sum(1).square().sum(1) + _rows(g).sum(1).square().sum(1)


def _batchnorm(layer: nn.BatchNorm2d, x: Tensor, g: Tensor) -> Tensor:
    normalized = F.batch_norm(x, layer.running_mean, layer.running_var, eps=layer.eps)
    return _scale_and_shift(normalized.movedim(1, -1), g.movedim(1, -1))


def _layernorm(layer: nn.LayerNorm, x: Tensor, g: Tensor) -> Tensor:
    return _scale_and_shift(F.layer_norm(x, layer.normalized_shape, eps=layer.eps), g)


Rule = Callable[[Any, Tensor, Tensor], Tensor]
_RULES: dict[type, Rule] = {
    nn.Linear: _linear,
    nn.Conv2d: _convolution,
    nn.BatchNorm2d: _batchnorm,
    nn.LayerNorm: _layernorm,
}


def _rule(layer: nn.Module) -> Rule | None:
    own = list(layer.parameters(recurse=False))
    if not own or not all(parameter.requires_grad for parameter in own):
        return None
    if isinstance(layer, nn.Conv2d) and (layer.groups > 1 or layer.dilation != (1, 1) or type(layer.padding) is str):
        return None
    if isinstance(layer, nn.BatchNorm2d) and not layer.track_running_stats:
        return None
    return next((rule for kind, rule in _RULES.items() if isinstance(layer, kind)), None)


def _agree(squares: Tensor, exact: Tensor) -> bool:
    """Rounding can flip a ReLU between a batch and a single sample, so a minority of samples may be a little off."""
    is_close = torch.isclose(squares, exact, rtol=2e-3, atol=0)
    return 2 * int(is_close.sum()) > len(is_close) and torch.allclose(squares, exact, rtol=0.1, atol=0)


class GradientNorms:
    """`summed_loss` adds up the losses of a batch, so that each sample's gradient is its own."""

    def __init__(self, module: nn.Module, summed_loss: Callable[[Samples], Tensor], checked_on: Samples) -> None:
        """Keep the rules that match the general path on a few samples, which leaves out reused and unusual layers."""
        self._summed_loss = summed_loss
        self.rules = {layer: rule for layer in module.modules() if (rule := _rule(layer))}
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        exact = dict(zip(parameters, self._one_by_one(parameters, checked_on).T, strict=True))
        self.rules = {
            layer: self.rules[layer]
            for layer, squares in self._by_rule(checked_on).items()
            if _agree(squares, torch.stack([exact[p] for p in layer.parameters(False)]).sum(0))
        }
        covered = {parameter for layer in self.rules for parameter in layer.parameters(recurse=False)}
        self._others = [parameter for parameter in parameters if parameter not in covered]

    def _by_rule(self, batch: Samples) -> dict[nn.Module, Tensor]:
        """Return each layer's squared norms, from one backward pass for the whole batch."""
        seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

        def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            if len(output) == len(batch):
                seen[layer] = inputs[0].detach(), output
            return output.clone()  # what follows may work in place

        with ExitStack() as hooks:
            for layer in self.rules:
                hooks.enter_context(layer.register_forward_hook(record))
            loss = self._summed_loss(batch)
        if not seen:
            return {}
        gradients = torch.autograd.grad(loss, [output for _, output in seen.values()], materialize_grads=True)
        return {layer: self.rules[layer](layer, seen[layer][0], g) for layer, g in zip(seen, gradients, strict=True)}

    def _one_by_one(self, parameters: list[nn.Parameter], batch: Samples) -> Tensor:
        """Return squared norms shaped (sample, parameter), by a backward pass for each sample. It suits any layer."""
        losses = map(self._summed_loss, batch.batches(1))
        gradients = (torch.autograd.grad(loss, parameters, materialize_grads=True) for loss in losses)
        return torch.stack([torch.stack([g.square().sum() for g in sample]) for sample in gradients])

    def __call__(self, batch: Samples) -> np.ndarray:
        squares = list(self._by_rule(batch).values())
        if self._others:
            squares += self._one_by_one(self._others, batch).T
        return torch.stack(squares).sum(0).sqrt().detach().cpu().double().numpy()
