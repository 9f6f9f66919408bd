"""How the engine calls, copies and switches a model of any task."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine.models.gradient_norms import GradientNorms
from explorer.engine.predictions import Predictions
from explorer.engine.runtime import devices
from explorer.engine.samples import Samples
from explorer.errors import UserError, first_few
from explorer.spec.settings import Settings
from explorer.steps import Steps

Dropout = Callable[[Tensor], Tensor]
BatchesOfPass = Callable[[int], list[Samples]]  # from the number of earlier passes over the same set
# It is told of each batch that a user's method draws, and of that batch's share of a pass.
OnDraw = Callable[[Samples, Fraction], None]


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a model gives for a batch. The defaults suit a classifier, which has one target for each sample."""

    logits: Tensor  # a row for each target
    targets: Tensor

    @cached_property
    def summed_loss(self) -> Tensor:
        """The cross-entropy, summed over the targets."""
        return F.cross_entropy(self.logits, self.targets, reduction="sum")

    def sum_by_sample(self, values: Tensor) -> Tensor:
        """Add up the values of each sample's targets."""
        return values

    def sample_losses(self) -> Tensor:
        return F.cross_entropy(self.logits, self.targets, reduction="none")

    @property
    def to_keep(self) -> Tensor:
        """A row for each sample, which is small enough for a teacher to keep. `kept_losses` reads it."""
        return self.logits

    def kept_losses(self, kept: Tensor) -> Tensor:
        """Return `sample_losses` of another model on the same samples, from what was kept of its outputs."""
        return F.cross_entropy(kept, self.targets, reduction="none")

    @property
    def block_count(self) -> int:
        return 0

    def block_output(self, index: int) -> Tensor:
        """Return what one of the model's blocks gives at each target."""
        raise IndexError(index)


@dataclass(frozen=True, eq=False)
class ModelAdapter(ABC):
    """It leaves no hook or attribute on its module. The defaults suit a model without running statistics."""

    module: nn.Module

    @property
    def parameters(self) -> list[nn.Parameter]:
        """The parameters that require a gradient."""
        return [parameter for parameter in self.module.parameters() if parameter.requires_grad]

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    @property
    def adjustments(self) -> list[str]:
        """What is done to the module's outputs, in words."""
        return []

    def copy(self) -> Self:
        return replace(self, module=copy_module(self.module))

    def to(self, device: torch.device) -> Self:
        self.set_mode(update_statistics=False)
        self.module.to(device)
        return self

    def weights(self) -> dict[str, Tensor]:
        """Return what must be stored of the model, for `load_weights`."""
        return self.module.state_dict()

    def load_weights(self, state: dict[str, Tensor]) -> None:
        load_weights(self.module, state)

    def rounded(self, bits: int, group: int) -> Self:
        """Return a copy whose weights are quantized, with a scale for so many of them."""
        raise NotImplementedError

    @property
    def has_statistics(self) -> bool:
        """Whether a batch can change the model by going through it. Such a batch cannot be split."""
        return False

    def updates_statistics(self, settings: Settings) -> bool:
        return False

    def set_mode(self, update_statistics: bool) -> None:
        """Switch to evaluation mode, but for any running statistics on request.

        Only the flags are set. A module's own `eval` may do more, such as merge an adapter that could then not learn.
        """
        for module in self.module.modules():
            if module.training:
                module.training = False

    def unlearning_mode(self, settings: Settings) -> AbstractContextManager[None]:
        return nullcontext()

    def recalibrated(self, samples: Samples, precision: str) -> Steps[Self | None]:
        """Return a copy whose running statistics are plain averages over some samples, if it has any."""
        yield from ()
        return None

    def most_in_a_pass(self, samples: Samples) -> int | None:
        """Return into how large pieces a recipe's batches are split, if that is known to be needed."""
        return None

    def augmented(self, batch: Samples, stream: np.random.Generator) -> Samples:
        return batch

    @abstractmethod
    def forward(self, batches: Sequence[Samples], dropout: Dropout | None = None) -> list[Outputs]:
        """Pass some batches through the model together."""

    @abstractmethod
    def predict(self, batch: Samples, features: bool = False, plain_kernels: bool = False) -> Predictions:
        """Reduce the logits to figures for each sample. With `plain_kernels` they are those of a step, bit for bit."""

    def dropout_passes(self, batch: Samples, passes: int, rate: float, seed: int) -> tuple[Tensor, Predictions]:
        """Return logits by sample and pass, with dropout before the head, and the predictions without it."""
        raise NotImplementedError

    # What follows is for a user's own functions, which work on plain modules and tensors.

    checked_samples: ClassVar[int] = 32  # of each set, on which a method's result is checked

    def as_it_was_given(self) -> nn.Module:
        """Return the module to hand back to a caller of the API."""
        return self.module

    def take_weights_of(self, module: nn.Module) -> None:
        self.module.load_state_dict(module.state_dict())

    @abstractmethod
    def users_inputs(self, batch: Samples) -> tuple[Any, Tensor]:
        """Return a batch's inputs and labels, as the module takes them."""

    @abstractmethod
    def users_loader(self, batches: BatchesOfPass, batch_size: int, on_draw: OnDraw) -> Iterable[Any]: ...

    @abstractmethod
    def logits_of(self, module: nn.Module, batch: Samples) -> Tensor:
        """Return the logits that a module like this one gives, when it is called plainly."""

    @abstractmethod
    def users_copy(self, update_statistics: bool = False, returns_logits: bool = False) -> nn.Module:
        """Return a module that shares nothing with this one."""

    def gradient_norms(self, checked_on: Samples) -> Callable[[Samples], np.ndarray]:
        """Return a function that gives the length of each sample's own gradient."""

        def summed_loss(batch: Samples) -> Tensor:  # in float64, 1 − p does not round to 0
            (outputs,) = self.forward([batch])
            return F.cross_entropy(outputs.logits.cpu().double(), outputs.targets.cpu(), reduction="sum")

        return GradientNorms(self.module, summed_loss, checked_on)


def copy_module(module: nn.Module) -> nn.Module:
    """Copy a module. Pruning and the older weight norm leave computed weights on it, which deepcopy refuses."""
    attributes = [value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor)]
    return copy.deepcopy(module, {id(value): value.detach().clone() for value in attributes if not value.is_leaf})


def _drop(rate: float, stream: np.random.Generator, features: Tensor) -> Tensor:
    if rate == 0:
        return features
    return features * devices.upload(stream.random(features.shape, np.float32) >= rate, features.device) / (1 - rate)


def make_dropout(rate: float, *seed: int) -> Dropout:
    """Return dropout with a random stream of its own. Masks are drawn on the host, so all devices get the same."""
    return partial(_drop, rate, np.random.default_rng(seed))


def check_weights(wanted: dict[str, Tensor], state: dict[str, Tensor]) -> None:
    """Name the layers that do not fit."""
    faults = [f"{name} is missing" for name in wanted if name not in state and "num_batches_tracked" not in name]
    faults += [f"{name} is not in the model" for name in state if name not in wanted]
    faults += [
        f"{name} has shape {tuple(state[name].shape)} where the model has {tuple(tensor.shape)}"
        for name, tensor in wanted.items()
        if name in state and state[name].shape != tensor.shape
    ]
    if faults:
        raise UserError(f"The weights do not fit this model and dataset: {first_few(faults, 4)}.")


def load_weights(model: nn.Module, state: dict[str, Tensor]) -> None:
    check_weights(model.state_dict(), state)
    model.load_state_dict(state, strict=False)
