"""What a user's classifier and data must keep to, checked by experiment on a few samples.

docs/contract.md states the promises. Nothing here guesses what some code means. It runs the code and compares, so that
what passes gives plain PyTorch's figures, and the rest is refused with the cause and the way out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from explorer.engine.models.adapter import ModelAdapter, copy_module
from explorer.engine.samples import Samples
from explorer.engine.users_code.checks import (
    HALF,
    HALF_TOLERANCE,
    TOLERANCE,
    differ,
    private_copy,
    refusing,
    untouched,
    unwrapped,
)
from explorer.errors import UserError, first_few
from explorer.tasks.images.classifier import Classifier
from explorer.tasks.images.outputs import Classes, tensors_by_path
from explorer.tasks.images.wrapping import wrap

SAMPLES = 64  # on which data and methods are checked. A model's gradients are checked on fewer
MODEL_SAMPLES = 4
_DEFINE_IT_IN_THE_CLASS = "Remove the patch or hook, or write what it does into the module's own forward method."


class UnfitInputs(UserError):
    """The user's own model fails on the inputs."""


# The model


class _UseOfTensors(TorchFunctionMode):
    """Notes which of some tensors are computed with."""

    def __init__(self, module: nn.Module) -> None:
        tensors = chain(module.named_parameters(), module.named_buffers())
        self.names = {tensor.data_ptr(): name for name, tensor in tensors if tensor.numel()}
        self.used: dict[str, None] = {}

    def __torch_function__(self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None) -> Any:
        for argument in (*args, *(kwargs or {}).values()):
            for item in argument if isinstance(argument, list | tuple) else [argument]:
                if isinstance(item, Tensor) and item.layout == torch.strided and item.data_ptr() in self.names:
                    self.used[self.names[item.data_ptr()]] = None
        return func(*args, **kwargs or {})


def _gradients(output: Tensor, module: nn.Module) -> list[Tensor | None]:
    """Return each parameter's gradient of a fixed mixture of the outputs, or None where it gets none."""
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    if not (trainable and output.requires_grad):
        return [None for _ in module.parameters()]
    mixture = torch.arange(1, output.numel() + 1).cos().view(output.shape).to(output)
    gradients_in_order = iter(torch.autograd.grad(output, trainable, mixture, allow_unused=True))
    return [next(gradients_in_order) if parameter.requires_grad else None for parameter in module.parameters()]


def _refuse_unsteady_outputs(model: Classifier, example: Tensor) -> None:
    """A sample's output is fixed: no accuracy would be, if it depended on chance or on the batch."""
    layers = model.module.named_modules()
    if untracked := [name for name, layer in layers if isinstance(layer, _BatchNorm) and layer.running_mean is None]:
        raise UserError(
            f"The BatchNorm layer {first_few(untracked, 3)} has track_running_stats=False, so the model's answer for "
            "a sample depends on the rest of its batch, and accuracies would change without any unlearning. Give the "
            "layer running statistics, or use GroupNorm."
        )
    if differ(model(example)[0], model(torch.cat([example[:1]] * len(example)))[0]):
        raise UserError(
            "In evaluation mode, the model's answer for a sample depends on chance or on the rest of its batch. Pass "
            "training=self.training to F.dropout and F.batch_norm."
        )


def _refuse_shared_tensors(ours: nn.Module, theirs: nn.Module, example: Tensor) -> None:
    """Our copy is independent: it computes with none of the user's tensors."""
    with untouched(theirs), untouched(ours), _UseOfTensors(theirs) as use, torch.no_grad():
        ours(example)
    if use.used:
        raise UserError(
            f"A copy of the model still computes with the original's {first_few(list(use.used), 3)}, as it does after "
            f"a forward method was patched or a hook refers to the model. {_DEFINE_IT_IN_THE_CLASS}"
        )


def _refuse_another_function(model: Classifier, theirs: nn.Module, returned: object, example: Tensor) -> None:
    """Our copy is the user's model: it has their outputs and their gradients, also after its own `eval`."""
    expected, measured = tensors_by_path(returned)[model.output], model.pick_output(model.module(example))
    is_half = any(parameter.dtype in HALF for parameter in theirs.parameters())
    tolerance = HALF_TOLERANCE if is_half else TOLERANCE
    if differ(expected, measured, tolerance):
        raise UserError(
            "A copy of the model gives other outputs than the model itself, so copying or `train()` loses or changes "
            f"something of it. {_DEFINE_IT_IN_THE_CLASS}"
        )
    names = [name for name, _ in model.module.named_parameters()]
    pairs = zip(names, _gradients(expected, theirs), _gradients(measured, model.module), strict=True)
    both = {
        name: (own, torch.zeros_like(own) if ours is None else ours) for name, own, ours in pairs if own is not None
    }
    typical = max((own.float().norm().item() for own, _ in both.values()), default=0)
    errors = {name: (own.float() - ours.float()).norm().item() for name, (own, ours) in both.items()}
    if wrong := [name for name, error in errors.items() if error > tolerance * typical]:
        raise UserError(
            f"A copy of the model gets other gradients than the model itself for {first_few(wrong, 3)}. Hooks on "
            f"tensors are lost in a copy, and others may refer to the original. {_DEFINE_IT_IN_THE_CLASS}"
        )
    evaluated = copy_module(model.module)
    evaluated.eval()
    if differ(model.pick_output(evaluated(example)), measured):
        raise UserError(
            "The model's own train() or eval() changes its outputs by more than dropout and BatchNorm, so it is not "
            "one model in both modes. Give it with the weights to unlearn, and without that method."
        )


def _refuse_idle_parameters(model: Classifier, example: Tensor) -> None:
    """A step moves every tensor that training would: none gets a gradient only in training mode."""
    ours = _gradients(model.pick_output(model.module(example)), model.module)
    if all(gradient is None for gradient in ours):
        raise UserError(
            "None of the model's parameters requires a gradient and gets one from its output, so there is nothing to "
            "ascend. Set requires_grad, and take no_grad and detach out of its forward method."
        )
    trained = copy_module(model.module)
    trained.train()
    for layer in trained.modules():
        layer.training &= not isinstance(layer, _BatchNorm)  # which would refuse so few samples
    output = tensors_by_path(trained(example)).get(model.output)  # auxiliary outputs may have moved it
    theirs = ours if output is None else _gradients(output, trained)
    names = [name for name, _ in model.module.named_parameters()]
    idle = [name for name, one, other in zip(names, ours, theirs, strict=True) if one is None and other is not None]
    if idle:
        raise UserError(
            f"Only training mode gives a gradient to {first_few(idle, 3)}, as with an adapter that is merged in "
            "evaluation mode. Unlearning runs in that mode. Have both use the tensor, or turn off its requires_grad."
        )


@torch.enable_grad()
def checked_model(module: nn.Module, example: Tensor, classes: Classes, wanted_output: str | None) -> Classifier:
    """Return an adapter for a private copy of a user's module, on the module's device. The module is left as it was."""
    if not isinstance(module, nn.Module) or (first := next(module.parameters(), None)) is None:
        raise UserError(f"A model must be a torch.nn.Module with parameters, and this {type(module).__name__} is not.")
    theirs, example = unwrapped(module), example[:MODEL_SAMPLES].to(first.device).contiguous()
    their_example = example.to(first.dtype) if example.is_floating_point() else example
    own_random_numbers = torch.random.fork_rng(devices=[first.device] if first.is_cuda else [])
    with own_random_numbers, torch.compiler.set_stance("force_eager"), untouched(theirs):
        with refusing(f"The model fails on inputs of shape {tuple(example.shape)} and {example.dtype}.", UnfitInputs):
            returned = theirs(their_example.clone())
        ours = private_copy(theirs)
        frozen = [name for name, layer in ours.named_modules() if isinstance(layer, _BatchNorm) and not layer.training]
        in_float32 = " in float32, as half precision cannot be trained" if first.dtype in HALF else ""
        with refusing(f"A copy of the model cannot be run and differentiated{in_float32}."):
            _refuse_shared_tensors(ours, theirs, example)
            model = replace(wrap(ours, example, classes, wanted_output), always_frozen=tuple(frozen))
            _refuse_unsteady_outputs(model, example)
            _refuse_another_function(model, theirs, returned, example)
            _refuse_idle_parameters(model, example)
    return model


def checked_on(module: nn.Module, train: Samples, classes: Classes, wanted_output: str | None) -> Classifier:
    spread = np.linspace(0, len(train) - 1, MODEL_SAMPLES).astype(int)
    return checked_model(module, train[spread].inputs(), classes, wanted_output)


def make_untrained(original: ModelAdapter, test: Samples, seed: int) -> ModelAdapter:
    """An untrained model is untrained. One that was reset whole can agree with the original only by luck."""
    untrained = original.copy()
    with torch.random.fork_rng(devices=[]):  # on the host, so that every device gets the same weights
        torch.default_generator.manual_seed(seed)
        for layer in untrained.module.cpu().modules():
            getattr(layer, "reset_parameters", lambda: None)()
    original.set_mode(update_statistics=False)
    models = (original, untrained.to(original.device))
    own, its = (model.predict(test.stratified(SAMPLES)).predicted for model in models)
    agreement, chance = np.mean(own == its), np.bincount(own).max() / len(own)
    pairs = zip(untrained.module.named_parameters(), original.module.parameters(), strict=True)
    kept = [name for (name, one), other in pairs if one.ndim > 1 and torch.equal(one, other)]
    if kept and agreement > chance + (1 - chance) / 4:
        raise UserError(
            f"Bad Teacher needs an untrained teacher, but reset_parameters() leaves {first_few(kept, 3)} as trained, "
            f"and that teacher agrees with the model on {agreement:.0%} of the samples. Fold any weight norm into the "
            "weights, or give those layers a reset_parameters method."
        )
    return untrained


# The data


def refuse_unsteady_samples(name: str, first: Sequence[Tensor], second: Sequence[Tensor]) -> None:
    """A sample is fixed: reading it twice gives the same."""
    if any(differ(one, other, 1e-6) for one, other in zip(first, second, strict=False)):
        raise UserError(
            f"Reading a sample of '{name}' twice gives two different ones, so it has a random transform, augmentation "
            "or shuffle. One draw would be frozen, and no figure would be that of your data. Give it with the "
            "transform that you evaluate with."
        )


def spread_rows(size: int) -> list[int]:
    return np.unique(np.linspace(0, size - 1, SAMPLES).astype(int)).tolist() if size else []
