"""Convolutions onto maps of 2×2 or less as matrix products, which a CPU does up to four times faster.

Most of such a kernel lies on padding. The sums round otherwise, so this is for float32 evaluation alone: in a step or
a score, the last bit would grow into another run.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

MAX_OUTPUT_PIXELS = 4
WIDE = 256  # channels; a model with fewer gains less than it costs to look at each of its calls


def _overlaps(size: int, kernel: int, stride: int, padding: int) -> list[tuple[slice, slice]]:
    """Return, for each output pixel along an axis, the part of the input under the kernel and the kernel's part."""
    starts = range(-padding, size + padding - kernel + 1, stride)
    return [(slice(max(0, at), max(0, at + kernel)), slice(max(0, -at), max(0, size - at))) for at in starts]


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int] | str,
    dilation: Sequence[int],
    groups: int,
) -> Tensor:
    """Compute `torch.conv2d`, with the arguments that a Conv2d layer gives it."""
    if groups == 1 and dilation == (1, 1) and isinstance(padding, tuple) and isinstance(stride, tuple):
        rows, columns = map(_overlaps, x.shape[2:], weight.shape[2:], stride, padding)
        if len(rows) * len(columns) <= MAX_OUTPUT_PIXELS:
            inputs, taps = x.permute(0, 2, 3, 1), weight.permute(0, 2, 3, 1)
            places = [
                F.linear(inputs[:, row, column].flatten(1), taps[:, down, across].flatten(1), bias)
                for (row, down), (column, across) in product(rows, columns)
            ]
            return torch.stack(places, 1).unflatten(1, (len(rows), len(columns))).permute(0, 3, 1, 2)
    return torch.conv2d(x, weight, bias, stride, padding, dilation, groups)


class ConvAsMatmul(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None) -> Any:
        return (convolve if func is torch.conv2d and len(args) == 7 else func)(*args, **kwargs or {})


def is_faster(module: nn.Module, device: torch.device) -> bool:
    wide = any(isinstance(layer, nn.Conv2d) and layer.in_channels >= WIDE for layer in module.modules())
    return wide and device.type == "cpu" and not torch.is_autocast_enabled("cpu")
