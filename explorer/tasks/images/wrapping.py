"""Making an adapter for a module, by watching what it does with some example inputs."""

from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Tensor, nn

from explorer.errors import UserError
from explorer.tasks.images import outputs
from explorer.tasks.images.classifier import Classifier

LinearMap = nn.Linear | nn.Conv2d


def _linear_maps(module: nn.Module) -> list[LinearMap]:
    return [layer for layer in module.modules() if isinstance(layer, LinearMap)]


def _declared_heads(module: nn.Module) -> list[LinearMap]:
    """Return the classifiers that a timm model names, or else the last linear map to be declared."""
    named = getattr(module, "get_classifier", lambda: module)()
    return [maps[-1] for item in (named if isinstance(named, tuple) else [named]) if (maps := _linear_maps(item))]


def _find_heads(model: Classifier, example: Tensor) -> tuple[str, ...]:
    """Return the last linear maps that the logits come from. A later one may be unused, or make another output."""
    calls: list[tuple[LinearMap, Tensor]] = []

    def watch(layer: LinearMap, _inputs: object, output: Tensor) -> Tensor:
        calls.append((layer, torch.zeros((), device=output.device, requires_grad=True)))
        return output + calls[-1][1]

    with ExitStack() as hooks, torch.set_grad_enabled(not model.trusted):
        for layer in _linear_maps(model.module):
            hooks.enter_context(layer.register_forward_hook(watch))
        logits = model.pick_output(model.module(example.contiguous()))
    if calls and logits.requires_grad:
        probes = [probe for _, probe in calls]
        effects = torch.autograd.grad(logits, grad_outputs=torch.ones_like(logits), inputs=probes, allow_unused=True)
        calls = [call for call, effect in zip(calls, effects, strict=True) if effect is not None]
    if not calls:
        raise UserError("The model's logits come from no Linear or Conv2d layer that could serve as its head.")
    called, heads = [layer for layer, _ in calls], _declared_heads(model.module)
    if not heads or heads[-1] not in called:
        heads = called[-1:]
    width = logits[0].numel()
    if len(heads[-1].weight) != width:
        heads = [layer for layer in called if len(layer.weight) == width][-1:] or heads
    names = {layer: name for name, layer in model.module.named_modules()}
    return tuple(names[head] for head in heads)


def are_close(one: Tensor, other: Tensor) -> bool:
    tolerance = max(1e-4, 2 * torch.finfo(one.dtype).eps)
    return one.shape == other.shape and torch.allclose(one, other, tolerance, tolerance / 10, equal_nan=True)


def _undo_probabilities(model: Classifier, example: Tensor, returned: Tensor) -> Classifier:
    """Return an adapter that gives logits, even if the module ends in a softmax or a sigmoid."""
    if not ((returned >= 0) & (returned <= 1)).all():
        return model
    returned, from_head = returned.reshape(len(example), -1), replace(model, logits_from="head")
    logits = from_head(example)[:, -returned.shape[1] :]
    if are_close(logits, returned):
        return model
    if are_close(logits.softmax(1), returned) or are_close(logits.sigmoid(), returned):
        return from_head
    if outputs.is_one_logit(returned):
        raise UserError("The model's one output may be a probability, but is no sigmoid of its head. Return the logit.")
    sums = returned.sum(1)
    return replace(model, logits_from="logarithm") if are_close(sums, torch.ones_like(sums)) else model


@torch.no_grad()
def wrap(
    module: nn.Module,
    example: Tensor,
    classes: outputs.Classes,
    wanted_output: str | None = None,
    trusted: bool = False,
) -> Classifier:
    """Make an adapter, and put the module into evaluation mode. `example` holds two different inputs or more."""
    model = Classifier(module, classes.number, (), trusted)
    model.set_mode(update_statistics=False)
    returned = module(example.contiguous())
    model = replace(model, output=outputs.find_logits(returned, len(example), classes, wanted_output))
    logits = model.pick_output(returned)
    model = replace(model, class_count=outputs.class_count(logits), head_names=_find_heads(model, example))
    return model if trusted else _undo_probabilities(model, example, logits)
