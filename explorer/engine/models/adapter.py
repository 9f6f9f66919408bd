"""How the engine calls a classifier, copies it, switches its modes and reaches its head.

Our models and users' go through the same adapter. It leaves no hook or attribute on the module that it wraps.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from explorer.engine.models import conv_as_matmul
from explorer.engine.models.gradient_norms import GradientNorms
from explorer.engine.models.outputs import is_one_logit, tensors_by_path
from explorer.engine.predictions import Predictions, predictions_from_logits
from explorer.engine.runtime import devices
from explorer.engine.samples import Samples

FeatureHook = Callable[[Tensor], Tensor | None]  # sees what goes into a head, and may return a replacement


class _GlobalAveragePool(nn.Module):
    """`nn.AdaptiveAvgPool2d(1)`, without the fill and the copy that its backward pass costs in channels-last."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean((-2, -1), keepdim=True)


def copy_module(module: nn.Module) -> nn.Module:
    """Copy a module. Pruning and the older weight norm leave computed weights on it, which deepcopy refuses."""
    attributes = [value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor)]
    return copy.deepcopy(module, {id(value): value.detach().clone() for value in attributes if not value.is_leaf})


@dataclass(frozen=True, eq=False)
class ModelAdapter:
    module: nn.Module
    class_count: int
    head_names: tuple[str, ...]  # the layers that turn features into logits; a distilled model averages two
    # Whether the module is known to work in any memory layout and with other kernels. A user's may call `.view`.
    trusted: bool
    # Where a module returns probabilities, the logits are its head's output or, failing that, their logarithms.
    logits_from: Literal["output", "head", "logarithm"] = "output"
    grayscale: bool = False  # whether the module takes one channel, which is then made from RGB inputs
    output: str = ""  # the path of the logits within what the module returns
    always_frozen: tuple[str, ...] = ()  # the BatchNorm layers that the module's own `train` leaves in evaluation mode

    @property
    def heads(self) -> list[nn.Module]:
        return [self.module.get_submodule(name) for name in self.head_names]

    @property
    def parameters(self) -> list[nn.Parameter]:
        """The parameters that require a gradient."""
        return [parameter for parameter in self.module.parameters() if parameter.requires_grad]

    @property
    def batchnorm_layers(self) -> list[_BatchNorm]:
        """The layers whose running statistics can move."""
        return [
            layer
            for name, layer in self.module.named_modules()
            if isinstance(layer, _BatchNorm) and layer.track_running_stats and name not in self.always_frozen
        ]

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    @property
    def adjustments(self) -> list[str]:
        """What is done to the module's outputs, in words."""
        return [] if self.logits_from == "output" else ["its probabilities turned back into logits"]

    def copy(self) -> "ModelAdapter":
        return replace(self, module=copy_module(self.module))

    def to(self, device: torch.device) -> "ModelAdapter":
        """Move the module, and give a trusted one's convolutions the layout that is fastest on the device."""
        self.set_mode(update_statistics=False)
        for name, layer in list(self.module.to(device).named_modules()):
            if self.trusted and isinstance(layer, nn.Conv2d):
                layer.weight.data = devices.in_best_layout(layer.weight.data)
            if self.trusted and device.type != "cpu" and type(layer) is nn.AdaptiveAvgPool2d and layer.output_size == 1:
                self.module.set_submodule(name, _GlobalAveragePool())
        return self

    def set_mode(self, update_statistics: bool) -> None:
        """Switch to evaluation mode, except BatchNorm on request. The model's own dropout is always off.

        Only the flags are set. A module's own `eval` may do more, such as merge an adapter that could then not learn.
        """
        for module in self.module.modules():
            if module.training:
                module.training = False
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
        if self.grayscale:
            inputs = to_grayscale(inputs)
        head_outputs: list[Tensor] = []
        with ExitStack() as hooks:
            for head in self.heads:
                if before_head:
                    hooks.enter_context(head.register_forward_pre_hook(lambda _, features: before_head(features[0])))
                if self.logits_from == "head":
                    hooks.enter_context(head.register_forward_hook(lambda _, __, output: head_outputs.append(output)))
            output = self.pick_output(self.module(inputs if self.trusted else inputs.contiguous()))
        if self.logits_from == "logarithm":
            return output.clamp_min(torch.finfo(output.dtype).tiny).log()
        output = head_outputs[-1].flatten(1) if head_outputs else output
        # Against a logit of 0 for the first class, the softmax is the sigmoid, and the cross-entropy is the binary one.
        return F.pad(output.reshape(-1, 1), (1, 0)) if is_one_logit(output) else output

    def pick_output(self, returned: object) -> Tensor:
        return tensors_by_path(returned)[self.output]

    def logits_and_features(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and what went into each head."""
        features: list[Tensor] = []
        logits = self(inputs, before_head=features.append)
        return logits, features[-len(self.head_names) :]

    def predict(self, batch: Samples, features: bool = False, plain_kernels: bool = False) -> Predictions:
        """With `plain_kernels`, the outputs are bit for bit those of a training step or a score."""
        use_matmul = self.trusted and not plain_kernels and conv_as_matmul.is_faster(self.module, self.device)
        with torch.no_grad(), conv_as_matmul.ConvAsMatmul() if use_matmul else nullcontext():
            logits, head_inputs = self.logits_and_features(batch.inputs())
        joined = torch.cat([each.flatten(1) for each in head_inputs], 1) if features else None
        return predictions_from_logits(logits, batch.labels, joined)

    def dropout_passes(self, batch: Samples, passes: int, rate: float, seed: int) -> tuple[Tensor, Predictions]:
        """Return logits by sample and pass, with dropout before the head, and the predictions without it.

        Each sample has its own stream of masks. The trunk usually runs once.
        """
        heads, inputs = self.heads, batch.inputs()

        def apply_heads(features: Iterable[Tensor]) -> Tensor:
            return torch.stack([head(each) for head, each in zip(heads, features, strict=True)]).mean(0)

        def once_per_pass(row: Tensor) -> Tensor:
            return row.expand(passes, *row.shape)

        logits, features = self.logits_and_features(inputs)
        dropouts = [make_dropout(rate, seed, sample) for sample in batch.ids.tolist()]
        if torch.equal(apply_heads(features), logits):
            by_sample = [
                apply_heads(dropout(once_per_pass(each[row])) for each in features)
                for row, dropout in enumerate(dropouts)
            ]
        else:  # the model does more after its head, so every pass must go through all of it
            by_sample = [self(once_per_pass(image), dropout) for image, dropout in zip(inputs, dropouts, strict=True)]
        return torch.stack(by_sample), predictions_from_logits(logits, batch.labels)

    def gradient_norms(self, checked_on: Samples) -> Callable[[Samples], np.ndarray]:
        """Return a function that gives the length of each sample's own gradient."""

        def summed_loss(batch: Samples) -> Tensor:  # in float64, 1 − p does not round to 0
            inputs, labels = batch.tensors()
            return F.cross_entropy(self(inputs).cpu().double(), labels.cpu(), reduction="sum")

        return GradientNorms(self.module, summed_loss, checked_on)


def to_grayscale(images: Tensor) -> Tensor:
    """Weigh the channels as PIL and torchvision do."""
    red, green, blue = images.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _drop(rate: float, stream: np.random.Generator, features: Tensor) -> Tensor:
    if rate == 0:
        return features
    return features * devices.upload(stream.random(features.shape, np.float32) >= rate, features.device) / (1 - rate)


def make_dropout(rate: float, *seed: int) -> Callable[[Tensor], Tensor]:
    """Return dropout with a random stream of its own. Masks are drawn on the host, so all devices get the same."""
    return partial(_drop, rate, np.random.default_rng(seed))
