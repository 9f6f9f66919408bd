"""SCRUB (Kurmanji et al., arXiv 2302.09880): away from a teacher on the forget set, and towards it on the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from explorer.engine.methods.base import CACHE_TEACHER_LOGITS, Batch, Method, Phase, Train, cross_entropy, register
from explorer.engine.methods.lazy_torch import F, torch

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


@register
class Scrub(Method):
    name, label, position = "scrub", "SCRUB", 5
    help = "Moves from the original's answers on forget samples, and keeps to them on others."
    dropout_by_default = False

    temperature: float = Field(default=4.0, gt=0, description="The temperature of the distillation.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [CACHE_TEACHER_LOGITS, Train(self.forget_loss, self.retain_loss, settings.retain_weight)]

    def divergence(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Return T² KL(teacher ‖ model) at temperature T. The factor keeps the gradient's size whatever T is."""
        student = F.log_softmax(logits / self.temperature, 1)
        teacher = F.log_softmax(batch.teacher_logits() / self.temperature, 1)
        return self.temperature**2 * F.kl_div(student, teacher, reduction="sum", log_target=True)

    def forget_loss(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return -self.divergence(logits, batch)

    def retain_loss(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.divergence(logits, batch) + cross_entropy(logits, batch)
