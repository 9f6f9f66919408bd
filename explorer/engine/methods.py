"""What a step lowers: (1 − α) × a forget loss + α × a retain loss, each a mean over its batch. The loop is in `ascent`.

Every loss here is summed over its samples. docs/methods.md has the sources, and the departures from them.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

TEMPERATURE = 4.0
BETA = 1.0


@dataclass(frozen=True)
class Targets:
    labels: Tensor
    wrong: Callable[[], Tensor]  # a label for each sample that is not its own
    original: Callable[[], Tensor]  # the logits of the model that the request started from


Loss = Callable[[Tensor, Targets], Tensor]


def cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    return F.cross_entropy(logits, targets.labels, reduction="sum")


def _ascent(logits: Tensor, targets: Targets) -> Tensor:
    """Descending −ℓ is θ ← θ + η ∇ℓ(θ; batch): the paper's equation 1, where the optimizer is plain SGD."""
    return -cross_entropy(logits, targets)


def _wrong_label(logits: Tensor, targets: Targets) -> Tensor:
    return F.cross_entropy(logits, targets.wrong(), reduction="sum")


def _divergence(logits: Tensor, targets: Targets) -> Tensor:
    """T² KL(original ‖ model) at temperature T. The factor keeps the gradient's size whatever T is."""
    now, original = (F.log_softmax(each / TEMPERATURE, 1) for each in (logits, targets.original()))
    return TEMPERATURE**2 * F.kl_div(now, original, reduction="sum", log_target=True)


def _away(logits: Tensor, targets: Targets) -> Tensor:
    return -_divergence(logits, targets)


def _distilled(logits: Tensor, targets: Targets) -> Tensor:
    return _divergence(logits, targets) + cross_entropy(logits, targets)


def _negative_preference(logits: Tensor, targets: Targets) -> Tensor:
    """(2 / β) log(1 + (p / p₀)^β). Its gradient is ascent's times 2 p^β / (p^β + p₀^β), which fades with p."""
    now, original = (F.cross_entropy(each, targets.labels, reduction="none") for each in (logits, targets.original()))
    return -2 / BETA * F.logsigmoid(BETA * (now - original)).sum()


@dataclass(frozen=True)
class Method:
    forget: Loss
    retain: Loss = cross_entropy
    taught: bool = False  # its forget loss reads the original model's logits
    salient: bool = False  # only the half of the weights with the largest forget gradient moves


METHODS = {
    "ascent": Method(_ascent),
    "neggrad+": Method(_ascent),
    "relabel": Method(_wrong_label),
    "salun": Method(_wrong_label, salient=True),
    "scrub": Method(_away, _distilled, taught=True),
    "npo": Method(_negative_preference, taught=True),
    "finetune": Method(_ascent),  # at α = 1
}
