"""Making an adapter for a module, by watching what it does with some example inputs."""

from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from explorer.engine.models.adapter import ModelAdapter, find_logits
from explorer.errors import UserError, first_few


def _linear_maps(module: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]


def _declared_heads(module: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    """Return the classifiers that a timm model names, or else the last linear map to be declared."""
    named = getattr(module, "get_classifier", lambda: module)()
    return [maps[-1] for each in (named if isinstance(named, tuple) else [named]) if (maps := _linear_maps(each))]


def _width(layer: nn.Linear | nn.Conv2d) -> int:
    return layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels


def _find_heads(module: nn.Module, example: Tensor, class_count: int | None, trusted: bool) -> ModelAdapter:
    called: list[nn.Linear | nn.Conv2d] = []
    with ExitStack() as hooks:
        for layer in _linear_maps(module):
            hooks.enter_context(layer.register_forward_hook(lambda layer, *_: called.append(layer)))
        output = module(example.contiguous())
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


def _are_close(one: Tensor, other: Tensor) -> bool:
    tolerance = max(1e-4, 2 * torch.finfo(one.dtype).eps)
    return one.shape == other.shape and torch.allclose(one, other, tolerance, tolerance / 10, equal_nan=True)


def _refuse_unsteady_outputs(model: ModelAdapter, example: Tensor) -> None:
    """Refuse a model whose answer for a sample depends on chance or on its batch: no accuracy of it would be fixed."""
    untracked = [
        name
        for name, layer in model.module.named_modules()
        if isinstance(layer, _BatchNorm) and layer.running_mean is None
    ]
    if untracked:
        raise UserError(
            f"The BatchNorm layer {first_few(untracked, 3)} has track_running_stats=False, so the model's answer for "
            "a sample depends on the rest of its batch, and accuracies would change without any unlearning. Give the "
            "layer running statistics, or use GroupNorm."
        )
    if not _are_close(model(example)[0], model(torch.cat([example[:1]] * len(example)))[0]):
        raise UserError(
            "In evaluation mode, the model's answer for a sample depends on chance or on the rest of its batch. Pass "
            "training=self.training to F.dropout and F.batch_norm."
        )


def _undo_probabilities(model: ModelAdapter, example: Tensor) -> ModelAdapter:
    """Return an adapter that gives logits, even if the module ends in a softmax or a sigmoid."""
    outputs, from_head = model(example), replace(model, logits_from="head")
    if not ((outputs >= 0) & (outputs <= 1)).all():
        return model
    logits = from_head(example)
    if _are_close(logits.softmax(1), outputs) or _are_close(logits.sigmoid(), outputs):
        return from_head
    sums = outputs.sum(1)
    is_distribution = _are_close(sums, torch.ones_like(sums)) and not _are_close(logits, outputs)
    return replace(model, logits_from="logarithm") if is_distribution else model


def wrap(module: nn.Module, example: Tensor, class_count: int | None = None, trusted: bool = False) -> ModelAdapter:
    """Make an adapter. `example` holds two different inputs. The module is left as it was."""
    with ExitStack() as restore, torch.no_grad():
        for layer in module.modules():
            restore.callback(setattr, layer, "training", layer.training)
        model = _find_heads(module.eval(), example, class_count, trusted)
        if trusted:
            return model
        _refuse_unsteady_outputs(model, example)
        return _undo_probabilities(model, example)
