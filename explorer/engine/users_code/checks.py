"""Copying and comparing users' modules, and the part of docs/contract.md that is about their methods."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from explorer.engine.models.adapter import ModelAdapter, copy_module
from explorer.engine.samples import Samples
from explorer.errors import UserError, is_out_of_memory

HALF = (torch.float16, torch.bfloat16)
# Of the relative error: between two runs of one computation, and between half and single precision.
TOLERANCE, HALF_TOLERANCE = 2e-3, 0.25


@contextmanager
def refusing(cause: str, kind: type[UserError] = UserError) -> Iterator[None]:
    """Turn whatever the user's code raises into a refusal."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise kind(f"{cause} {type(error).__name__}: {str(error)[:300]}") from error


def differ(one: Tensor, other: Tensor, tolerance: float = TOLERANCE) -> bool:
    if one.shape != other.shape:
        return True
    one, other = (tensor.detach().cpu().double().nan_to_num(0, 1e30, -1e30) for tensor in (one, other))
    return bool((one - other).norm() > tolerance * max(one.norm().item(), other.norm().item(), 1e-6))


@contextmanager
def untouched(module: nn.Module) -> Iterator[None]:
    """Have a module in evaluation mode within a block, by its flags alone, and put its buffers back afterwards."""
    with ExitStack() as restore:
        for layer in module.modules():
            restore.callback(setattr, layer, "training", layer.training)
            layer.training = False
        for buffer in module.buffers():
            if not nn.parameter.is_lazy(buffer):
                restore.callback(buffer.data.copy_, buffer.detach().clone())
        yield


def unwrapped(module: nn.Module) -> nn.Module:
    """Return what is inside the wrappers that only compile a module or spread it over processes."""
    if isinstance(module, nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module._modules["_orig_mod"] or module) if "_orig_mod" in module._modules else module


def private_copy(module: nn.Module) -> nn.Module:
    """Copy a user's module to learn with: uncompiled, on one device, in float32 or better, and ready for training."""
    if not isinstance(module, nn.Module):
        raise UserError(f"A model must be a torch.nn.Module, not {type(module).__name__}.")
    if any(type(layer).__module__.startswith("torch.jit") for layer in module.modules()):
        raise UserError(
            "The model is TorchScript, whose layers cannot be watched. Give the module that it was made from."
        )
    with refusing("The model cannot be copied. Take open files, locks and computed tensors off it."):
        copied = copy_module(unwrapped(module))
    for parent in list(copied.modules()):
        for name, child in parent.named_children():
            parent._modules[name] = unwrapped(child)
        if isinstance(parent, nn.DataParallel):
            parent.device_ids = []
    copied._apply(lambda tensor: tensor.float() if tensor.dtype in HALF else tensor)
    copied.zero_grad()
    copied.train()  # which takes out an adapter that evaluation mode has merged. Its result may be None
    return copied


def _models_within(returned: object, names: set[str], depth: int = 3) -> list[nn.Module | Mapping[str, Tensor]]:
    """Return the modules that have weights, and the model's state dicts, in any nest of containers."""
    if isinstance(returned, nn.Module):
        return [returned] if list(returned.parameters()) else []
    if isinstance(returned, Mapping) and returned and returned.keys() <= names:
        return [returned]
    if isinstance(returned, tuple | list):
        parts = list(returned)
    else:
        parts = list((returned if isinstance(returned, Mapping) else getattr(returned, "__dict__", {})).values())
    return [model for part in (parts if depth else []) for model in _models_within(part, names, depth - 1)]


def model_left_by(name: str, given: nn.Module, returned: object, was_changed: bool) -> nn.Module:
    """Return the one model that a method has left: the one that it returns, or else the one that it was given."""
    left: list[nn.Module] = []
    for candidate in _models_within(returned, set(given.state_dict())):
        module = private_copy(candidate if isinstance(candidate, nn.Module) else given)
        if isinstance(candidate, Mapping):
            module.load_state_dict(candidate, strict=False)
        if not any(have_same_tensors(module, other) for other in left):
            left.append(module)
    if len(left) > 1:
        raise UserError(f"The method {name} returns {len(left)} different models. Return only the unlearned one.")
    if not left and (callable(returned) or (returned is not None and not was_changed)):
        raise UserError(
            f"The method {name} returns a {type(returned).__name__} that holds no model, so its result cannot be "
            "measured. Change the model in place, or return the unlearned module or its state dict."
        )
    return left[0] if left else private_copy(given)


def have_same_tensors(one: nn.Module, other: nn.Module) -> bool:
    first, second = one.state_dict(), other.state_dict()
    return first.keys() == second.keys() and not any(differ(first[name], second[name], 0) for name in first)


def refuse_effects_outside_the_weights(name: str, model: ModelAdapter, left: nn.Module, batch: Samples) -> None:
    """What we measure is what the method left: `model`, which has only its weights, gives the same outputs."""
    with refusing(f"The model that the method {name} left cannot be run."), untouched(left), torch.no_grad():
        model.set_mode(update_statistics=False)
        expected, measured = (model.logits_of(module, batch) for module in (left.to(model.device), model.module))
    if differ(expected, measured):
        raise UserError(
            f"The method {name} left its effect outside the weights, as in a hook, a mask or an attribute. With its "
            "weights alone, as they are saved and audited, the model gives other outputs. Fold the effect into them."
        )
