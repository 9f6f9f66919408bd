"""Exact per-sample gradient norms, mostly without forming a per-sample gradient.

A linear map's gradient for one sample is Gᵀ A, from its inputs A and output gradients G, with a row for each
position. Its squared norm is also ⟨A Aᵀ, G Gᵀ⟩, which is far cheaper where there are few positions.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.proxies.scorer import Scored, Scorer
from explorer.engine.samples import Samples
from explorer.spec.settings import Settings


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


def _loss(model: ModelAdapter, batch: Samples) -> Tensor:
    """Return the summed loss, so that each sample's gradient is its own. In float64, 1 − p does not round to 0."""
    x, y = batch.tensors()
    return F.cross_entropy(model(x).cpu().double(), y.cpu(), reduction="sum")


def _by_rule(model: ModelAdapter, rules: dict[nn.Module, Rule], batch: Samples) -> dict[nn.Module, Tensor]:
    """Return each layer's squared norms, from one backward pass for the whole batch."""
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if len(output) == len(batch):
            seen[layer] = inputs[0].detach(), output
        return output.clone()  # what follows may work in place

    with ExitStack() as hooks:
        for layer in rules:
            hooks.enter_context(layer.register_forward_hook(record))
        loss = _loss(model, batch)
    if not seen:
        return {}
    gradients = torch.autograd.grad(loss, [output for _, output in seen.values()], materialize_grads=True)
    return {layer: rules[layer](layer, seen[layer][0], g) for layer, g in zip(seen, gradients, strict=True)}


def _one_by_one(model: ModelAdapter, parameters: list[nn.Parameter], batch: Samples) -> Tensor:
    """Return squared norms shaped (sample, parameter), by a backward pass for each sample. It suits any layer."""
    gradients = (torch.autograd.grad(_loss(model, one), parameters, materialize_grads=True) for one in batch.batches(1))
    return torch.stack([torch.stack([g.square().sum() for g in sample]) for sample in gradients])


def verified_rules(model: ModelAdapter, trial: Samples) -> dict[nn.Module, Rule]:
    """Return the rules that match the general path on a few samples, which leaves out reused and unusual layers."""
    rules = {layer: rule for layer in model.module.modules() if (rule := _rule(layer))}
    parameters = model.parameters
    exact = dict(zip(parameters, _one_by_one(model, parameters, trial).T, strict=True))
    return {
        layer: rules[layer]
        for layer, squares in _by_rule(model, rules, trial).items()
        if torch.allclose(squares, torch.stack([exact[p] for p in layer.parameters(False)]).sum(0), rtol=2e-3, atol=0)
    }


def make_gradient_norm_scorer(model: ModelAdapter, forget: Samples, _settings: Settings) -> Scorer:
    rules = verified_rules(model, forget[:3])
    covered = {parameter for layer in rules for parameter in layer.parameters(recurse=False)}
    others = [parameter for parameter in model.parameters if parameter not in covered]

    def score(batch: Samples) -> Scored:
        squares = list(_by_rule(model, rules, batch).values())
        if others:
            squares += _one_by_one(model, others, batch).T
        return Scored(torch.stack(squares).sum(0).sqrt().cpu().double().numpy())

    return score
