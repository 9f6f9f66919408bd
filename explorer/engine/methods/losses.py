"""The losses that several methods share. Each is a sum over its batch."""

from __future__ import annotations

from explorer.engine.methods.lazy_torch import F, torch
from explorer.engine.methods.phases import Batch


def cross_entropy(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    return F.cross_entropy(logits, batch.labels, reduction="sum")


def negative_cross_entropy(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Descending −ℓ is θ ← θ + η ∇ℓ(θ; batch): the paper's equation 1, where the optimizer is plain SGD."""
    return -cross_entropy(logits, batch)


def kl_divergence(logits: torch.Tensor, teacher_logits: torch.Tensor, temperature: float) -> torch.Tensor:
    """Return KL(teacher ‖ model) at a temperature."""
    student, teacher = F.log_softmax(logits / temperature, 1), F.log_softmax(teacher_logits / temperature, 1)
    return F.kl_div(student, teacher, reduction="sum", log_target=True)
