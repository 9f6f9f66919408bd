"""What the engine needs of any classifier: its head, its BatchNorm layers, and dropout before the head."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from explorer.engine.devices import upload
from explorer.errors import UserError

GUEST = "_explorer_guest"


class Guest(NamedTuple):
    """What `guests.welcome` leaves on a user's model."""

    head: str | None  # if it is not the last linear map
    before: int  # the ids of its hooks
    after: int


def guest(model: nn.Module) -> Guest | None:
    return vars(model).get(GUEST)


def _last_map(module: nn.Module) -> nn.Module:
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    if not layers:
        raise UserError("The model has no Linear or Conv2d layer to serve as its head.")
    return layers[-1]


def heads(model: nn.Module) -> list[nn.Module]:
    """The layers that turn features into class scores: those that a timm model names, or else the last linear map.

    A distilled model has two, and averages them.
    """
    if (own := guest(model)) and own.head is not None:
        return [model.get_submodule(own.head)]
    named = getattr(model, "get_classifier", lambda: model)()
    return [_last_map(module) for module in (named if isinstance(named, tuple) else [named])]


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def batchnorms(model: nn.Module) -> list[_BatchNorm]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm) and module.track_running_stats]


def set_mode(model: nn.Module, update_statistics: bool) -> None:
    """Evaluation mode, but for BatchNorm on request. The only dropout is the one that `forward` is given."""
    model.eval()
    for layer in batchnorms(model) if update_statistics else []:
        layer.training = True


@contextmanager
def before_heads(model: nn.Module, look: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Have `look` see the features, or replace them."""
    with ExitStack() as hooks:
        for head in heads(model):
            hooks.enter_context(head.register_forward_pre_hook(lambda _, inputs: look(inputs[0])))
        yield


def forward(model: nn.Module, x: Tensor, before_head: Callable[[Tensor], Tensor | None]) -> Tensor:
    with before_heads(model, before_head):
        return model(x)


def logits_and_features(model: nn.Module, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The logits, and what goes into each head."""
    features: list[Tensor] = []
    return forward(model, x, features.append), features[-len(heads(model)) :]


def dropout(rate: float, *seed: int) -> Callable[[Tensor], Tensor]:
    """Dropout with a stream of its own. Masks are drawn on the host, so every device gets the same ones."""
    stream = np.random.default_rng(seed)

    def apply(features: Tensor) -> Tensor:
        if rate == 0:
            return features
        return features * upload(stream.random(features.shape, np.float32) >= rate, features.device) / (1 - rate)

    return apply
