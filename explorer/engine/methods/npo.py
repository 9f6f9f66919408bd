"""Negative preference optimization (Zhang et al., arXiv 2404.05868)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from explorer.engine.methods.base import CACHE_TEACHER_LOGITS, Batch, Method, Phase, Train, cross_entropy, register
from explorer.engine.methods.lazy_torch import F, torch

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


@register
class NegativePreference(Method):
    name, label, position = "npo", "NPO", 6
    help = "Like NegGrad+, but a sample's pull fades as it is forgotten."

    beta: float = Field(default=1.0, gt=0, description="How soon a sample's pull fades. Near 0 it never does.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [CACHE_TEACHER_LOGITS, Train(self.forget_loss, cross_entropy, settings.retain_weight)]

    def forget_loss(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Return (2 / β) log(1 + (p / p₀)^β). Its gradient is ascent's times 2 p^β / (p^β + p₀^β)."""
        loss = F.cross_entropy(logits, batch.labels, reduction="none")
        teachers_loss = F.cross_entropy(batch.teacher_logits(), batch.labels, reduction="none")
        return -2 / self.beta * F.logsigmoid(self.beta * (loss - teachers_loss)).sum()
