"""What a step lowers, and which parameters it may move. The loop is in `ascent`."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine import layers


@dataclass(frozen=True)
class Method:
    loss: Callable[[Tensor, Tensor], Tensor]  # of forget samples' logits and labels, summed over them
    parameters: Callable[[nn.Module], list[nn.Parameter]] = layers.trainable


def _negated_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Descending −ℓ is θ ← θ + η ∇ℓ(θ; batch): the paper's equation 1, where the optimizer is plain SGD."""
    return -F.cross_entropy(logits, labels, reduction="sum")


ASCENT = Method(_negated_cross_entropy)
