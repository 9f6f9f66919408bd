"""Models that users wrote: building them from their kept source, and meeting the habits of ordinary code."""

import importlib
import inspect
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from explorer.engine import layers
from explorer.errors import UserError
from explorer.spec import user_models


@contextmanager
def _importable(sources: Mapping[str, str]) -> Iterator[None]:
    """Only for the block, since a worker may meet two versions of one module."""
    tops = {name.split("/")[0].removesuffix(".py") for name in sources}

    def evict() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    with tempfile.TemporaryDirectory() as root:
        for name, text in sources.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text, "utf-8")
        others, arguments, sys.argv = evict(), sys.argv, sys.argv[:1]  # a script may parse them as it is imported
        sys.path.insert(0, root)
        try:
            yield
        finally:
            sys.path.remove(root)
            evict()
            sys.modules |= others
            sys.argv = arguments


def _called(make: Any, classes: int) -> object:
    takes = inspect.signature(make).parameters
    if "num_classes" in takes or any(each.kind == each.VAR_KEYWORD for each in takes.values()):
        try:
            return make(num_classes=classes)
        except TypeError as error:
            if "num_classes" in takes or "num_classes" not in str(error):
                raise
    return make()


def build(name: str, size: int, num_classes: int) -> nn.Module:
    own = user_models.load(name)
    if own.installed and user_models.read(f"{own.module}:{own.attribute}").sources != own.sources:
        raise UserError(f"The installed {own.module} has changed since it was registered. Give it to --model again.")
    try:
        with _importable({} if own.installed else own.sources):
            model = _called(getattr(importlib.import_module(own.module), own.attribute), num_classes)
    except (Exception, SystemExit) as error:
        raise UserError(f"{name.partition('@')[0]} could not be built. {type(error).__name__}: {error}") from error
    if not isinstance(model, nn.Module):
        raise UserError(f"{name.partition('@')[0]} gave a {type(model).__name__}, not a torch.nn.Module.")
    try:
        return welcome(model.cpu(), torch.zeros(2, 3, size, size), num_classes)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(
            f"{name.partition('@')[0]} cannot take RGB images of {size}×{size} px. Give the size that it expects with "
            f"--input-size. {type(error).__name__}: {error}"
        ) from error


def _contiguous(_model: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(each.contiguous() for each in inputs)


def _logits(classes: int, _model: nn.Module, _inputs: object, output: Any) -> Tensor:
    """Out of whatever is returned: what is called `logits`, or else the first matrix with a column for each class."""
    named = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    parts = output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else [output]
    tensors = [each for each in (named, *parts) if isinstance(each, Tensor)]
    for each in tensors:
        if each.ndim == 2 and each.shape[1] == classes:
            return each
    shapes = ", ".join(str(tuple(each.shape)) for each in tensors) or f"a {type(output).__name__}"
    raise UserError(f"The model returns {shapes}, which does not fit one score for each of {classes} classes.")


def welcome(model: nn.Module, batch: Tensor, classes: int | None) -> nn.Module:
    """Have a model return its logits alone and keep the plain layout, which `.view` needs; and find its head."""
    widths: dict[nn.Module, int] = {}  # of the linear maps, as they ran

    def note(layer: nn.Module, _inputs: object, _output: object) -> None:
        widths.pop(layer, None)
        widths[layer] = vars(layer).get("out_features") or vars(layer)["out_channels"]

    with ExitStack() as hooks, torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                hooks.enter_context(layer.register_forward_hook(note))
        output = model.eval()(batch.contiguous())
    head = layers.heads(model)[-1]
    if not widths:
        raise UserError("The model calls no Linear or Conv2d layer that could serve as its head.")
    last = widths.get(head) or list(widths.values())[-1]
    classes = classes or (output.shape[-1] if isinstance(output, Tensor) else last)
    _logits(classes, model, None, output)
    # The last one to be declared may be unused, or make something other than the logits.
    fitting = [
        name for layer in widths if widths[layer] == classes for name, each in model.named_modules() if each is layer
    ]
    added = model.register_forward_pre_hook(_contiguous), model.register_forward_hook(partial(_logits, classes))
    vars(model)[layers.GUEST] = layers.Guest(
        fitting[-1] if fitting and widths.get(head) != classes else None, added[0].id, added[1].id
    )
    return model


def farewell(model: nn.Module) -> nn.Module:
    """A copy of a welcomed model, made to behave as its author wrote it again."""
    guest = vars(model).pop(layers.GUEST)
    del model._forward_pre_hooks[guest.before], model._forward_hooks[guest.after]
    return model
