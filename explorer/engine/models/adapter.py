"""How the engine calls a classifier, copies it, switches its modes and reaches its head.

Our models and users' go through the same adapter. It leaves no hook or attribute on the module that it wraps.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from explorer.engine.runtime import devices
from explorer.errors import UserError

FeatureHook = Callable[[Tensor], Tensor | None]  # sees what goes into a head, and may return a replacement


class _GlobalAveragePool(nn.Module):
    """`nn.AdaptiveAvgPool2d(1)`, without the fill and the copy that its backward pass costs in channels-last."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean((-2, -1), keepdim=True)


@dataclass(frozen=True, eq=False)
class ModelAdapter:
    module: nn.Module
    class_count: int
    head_names: tuple[str, ...]  # the layers that turn features into logits; a distilled model averages two
    # Whether the module is known to work in any memory layout and with other kernels. A user's may call `.view`.
    trusted: bool

    @property
    def heads(self) -> list[nn.Module]:
        return [self.module.get_submodule(name) for name in self.head_names]

    @property
    def parameters(self) -> list[nn.Parameter]:
        """The parameters that require a gradient."""
        return [parameter for parameter in self.module.parameters() if parameter.requires_grad]

    @property
    def batchnorm_layers(self) -> list[_BatchNorm]:
        """The layers that keep running statistics."""
        return [each for each in self.module.modules() if isinstance(each, _BatchNorm) and each.track_running_stats]

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    def copy(self) -> "ModelAdapter":
        return replace(self, module=copy.deepcopy(self.module))

    def to(self, device: torch.device) -> "ModelAdapter":
        """Move the module, and give a trusted one's convolutions the layout that is fastest on the device."""
        for name, layer in list(self.module.to(device).eval().named_modules()):
            if self.trusted and isinstance(layer, nn.Conv2d):
                layer.weight.data = devices.in_best_layout(layer.weight.data)
            if self.trusted and device.type != "cpu" and type(layer) is nn.AdaptiveAvgPool2d and layer.output_size == 1:
                self.module.set_submodule(name, _GlobalAveragePool())
        return self

    def set_mode(self, update_statistics: bool) -> None:
        """Switch to evaluation mode, except BatchNorm on request. The model's own dropout is always off."""
        self.module.eval()
        if update_statistics:
            for layer in self.batchnorm_layers:
                layer.training = True

    @contextmanager
    def batchnorm_momentum(self, momentum: float | None) -> Iterator[None]:
        """Use another momentum for the running statistics within a block. None makes them plain averages."""
        with ExitStack() as restore:
            for layer in self.batchnorm_layers:
                restore.callback(setattr, layer, "momentum", layer.momentum)
                layer.momentum = momentum
            yield

    def __call__(self, inputs: Tensor, before_head: FeatureHook | None = None) -> Tensor:
        """Return the logits."""
        with ExitStack() as hooks:
            if before_head:
                for head in self.heads:
                    hooks.enter_context(head.register_forward_pre_hook(lambda _, features: before_head(features[0])))
            output = self.module(inputs if self.trusted else inputs.contiguous())
        return find_logits(output, self.class_count)

    def logits_and_features(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and what went into each head."""
        features: list[Tensor] = []
        logits = self(inputs, before_head=features.append)
        return logits, features[-len(self.head_names) :]


def find_logits(output: Any, class_count: int) -> Tensor:
    """Return what a model's output calls `logits`, or else its first matrix with a column for each class."""
    if isinstance(output, Mapping):
        candidates = [output.get("logits"), *output.values()]
    else:
        candidates = [getattr(output, "logits", None), *(output if isinstance(output, tuple | list) else [output])]
    tensors = [each for each in candidates if isinstance(each, Tensor)]
    for tensor in tensors:
        if tensor.ndim == 2 and tensor.shape[1] == class_count:
            return tensor
    shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors) or f"a {type(output).__name__}"
    raise UserError(f"The model returns {shapes}, which does not fit one score for each of {class_count} classes.")


def _linear_maps(module: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]


def _declared_heads(module: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    """Return the classifiers that a timm model names, or else the last linear map to be declared."""
    named = getattr(module, "get_classifier", lambda: module)()
    return [maps[-1] for each in (named if isinstance(named, tuple) else [named]) if (maps := _linear_maps(each))]


def _width(layer: nn.Linear | nn.Conv2d) -> int:
    return layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels


def wrap(module: nn.Module, example: Tensor, class_count: int | None = None, trusted: bool = False) -> ModelAdapter:
    """Make an adapter, finding the head by one pass over example inputs. The module is left as it was."""
    called: list[nn.Linear | nn.Conv2d] = []
    with ExitStack() as restore, torch.no_grad():
        for layer in module.modules():
            restore.callback(setattr, layer, "training", layer.training)
        for layer in _linear_maps(module):
            restore.enter_context(layer.register_forward_hook(lambda layer, *_: called.append(layer)))
        output = module.eval()(example.contiguous())
    if not called:
        raise UserError("The model calls no Linear or Conv2d layer that could serve as its head.")

    # The last layer to be declared may be unused, or make something other than the logits.
    heads = _declared_heads(module)
    if not heads or heads[-1] not in called:
        heads = called[-1:]
    class_count = class_count or (output.shape[-1] if isinstance(output, Tensor) else _width(heads[-1]))
    find_logits(output, class_count)
    if _width(heads[-1]) != class_count:
        heads = [layer for layer in called if _width(layer) == class_count][-1:] or heads
    names = {layer: name for name, layer in module.named_modules()}
    return ModelAdapter(module, class_count, tuple(names[head] for head in heads), trusted)


def _drop(rate: float, stream: np.random.Generator, features: Tensor) -> Tensor:
    if rate == 0:
        return features
    return features * devices.upload(stream.random(features.shape, np.float32) >= rate, features.device) / (1 - rate)


def make_dropout(rate: float, *seed: int) -> Callable[[Tensor], Tensor]:
    """Return dropout with a random stream of its own. Masks are drawn on the host, so all devices get the same."""
    return partial(_drop, rate, np.random.default_rng(seed))
