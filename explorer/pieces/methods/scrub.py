"""SCRUB (Kurmanji et al., arXiv 2302.09880): away from a teacher on the forget set, and towards it on the rest."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from explorer.pieces.engine_types import Batch, Settings, Tensor
from explorer.pieces.method import PUBLISHED, Method, register, step_matched
from explorer.pieces.phases import CACHE_TEACHER_LOGITS, Pass, Phase, Train, cross_entropy
from explorer.pieces.task_kinds import IMAGES

DECAY_AFTER = (3, 5, 9)  # epochs, each of which divides the learning rate by ten


@register
class StepMatchedScrub(Method):
    name, label, position = "scrub", "SCRUB", 5
    help = "Moves from the original's answers on forget samples, and keeps to them on others."
    # With dropout, runs on digits blow up without forgetting.
    usual_settings: ClassVar[Mapping[str, object]] = {"ascent_dropout": False}
    tasks = (IMAGES,)
    uses_retain_weight = True

    temperature: float = Field(default=4.0, gt=0, description="The temperature of the distillation.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [CACHE_TEACHER_LOGITS, step_matched(self.forget_loss, self.retain_loss, settings)]

    def divergence(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return T² KL(teacher ‖ model) at temperature T. The factor keeps the gradient's size whatever T is."""
        return self.temperature**2 * batch.kl_divergence(logits, batch.teacher_logits(), self.temperature)

    def forget_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return -self.divergence(logits, batch)

    def retain_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return self.divergence(logits, batch) + cross_entropy(logits, batch)


@register
class Scrub(StepMatchedScrub):
    schedule, uses_retain_weight = PUBLISHED, False
    usual_settings = {"optimizer": "sgd-momentum", "lr": 5e-4, "epochs": 3, "batch_size": 512}

    max_steps: int = Field(default=2, ge=1, description="How many of the first epochs pass over the forget set.")
    alpha: float = Field(default=0.001, ge=0, description="The weight of the divergence on the retain set.")
    gamma: float = Field(default=0.99, ge=0, description="The weight of the cross-entropy on the retain set.")
    retain_batch_size: int = Field(default=256, ge=2, le=1_000_000, description="Retain samples in a step.")
    weight_decay: float = Field(default=5e-4, ge=0, description="The optimizer's weight decay.")

    def phases(self, settings: Settings) -> list[Phase]:
        def step_decay(epochs_done: float) -> float:
            return 0.1 ** sum(epochs_done >= milestone for milestone in DECAY_AFTER)

        maximize = Pass(forget_loss=self.forget_loss, first_epochs=self.max_steps)
        minimize = Pass(retain_loss=self.retain_loss, over="retain", batch_size=self.retain_batch_size)
        training = Train([maximize, minimize], lr_schedule=step_decay, weight_decay=self.weight_decay)
        return [CACHE_TEACHER_LOGITS, training]

    def retain_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return self.alpha * self.divergence(logits, batch) + self.gamma * cross_entropy(logits, batch)
