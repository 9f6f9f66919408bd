"""A faster 3×3 convolution for 2×2 feature maps on the CPU, as in ResNet-18's last stage at 64 px.

The library's kernel re-lays all the weights at every call and multiplies five taps in nine by padding. Going
round it makes a float32 step or evaluation 5 to 10% faster.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# For each tap along one axis: the input cells that it reads, and the output cells that it adds to.
_CELLS = ((slice(0, 1), slice(1, 2)), (slice(0, 2), slice(0, 2)), (slice(1, 2), slice(0, 1)))


class SmallMapConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.shape[2:] != (2, 2) or not input.is_cpu or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        cells, taps = input.movedim(1, -1), self.weight.movedim(1, -1).flatten(1, 2).unbind(1)
        output = input.new_zeros(len(input), 2, 2, self.out_channels)
        for index, tap in enumerate(taps):
            (rows, to_rows), (columns, to_columns) = _CELLS[index // 3], _CELLS[index % 3]
            output[:, to_rows, to_columns] += F.linear(cells[:, rows, columns].contiguous(), tap)
        return output.movedim(-1, 1)


def speed_up(model: nn.Module) -> nn.Module:
    """Give each plain 3×3 convolution the fast path. Its weights and their names stay as they are."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d and layer.bias is None and layer.padding_mode == "zeros":
            shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
            if shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1):
                layer.__class__ = SmallMapConv
    return model
