"""Bad Teacher (Chundawat et al., arXiv 2205.08096): an untrained teacher on the forget set, the original elsewhere."""

from pydantic import Field

from explorer.pieces.engine_types import Batch, Settings, Tensor
from explorer.pieces.method import PUBLISHED, Method, register, step_matched
from explorer.pieces.phases import Pass, Phase, Train
from explorer.pieces.task_kinds import IMAGES


@register
class StepMatchedBadTeacher(Method):
    name, label, position = "bad-teacher", "Bad Teacher", 9
    help = "Copies an untrained model's answers on forget samples, and the original's on others."
    tasks = (IMAGES,)
    uses_retain_weight, seeded = True, True

    temperature: float = Field(default=1.0, gt=0, description="The temperature of the distillation.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [step_matched(self.forget_loss, self.retain_loss, settings)]

    def divergence(self, logits: Tensor, teacher_logits: Tensor, batch: Batch) -> Tensor:
        """Return KL(teacher ‖ model) over the number of classes, since the authors' code averages over those too."""
        return batch.kl_divergence(logits, teacher_logits, self.temperature) / logits.shape[1]

    def forget_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        untrained = batch.context.teacher.untrained(batch.context.spec.seed)
        return self.divergence(logits, untrained.logits(batch.samples), batch)

    def retain_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return self.divergence(logits, batch.teacher_logits(), batch)


@register
class BadTeacher(StepMatchedBadTeacher):
    schedule, uses_retain_weight = PUBLISHED, False
    usual_settings = {"optimizer": "adam", "lr": 1e-4, "epochs": 1, "batch_size": 256}

    retain_share: float = Field(default=0.3, gt=0, le=1, description="The share of the retain set that it trains on.")

    def phases(self, settings: Settings) -> list[Phase]:
        mixed = Pass(self.forget_loss, self.retain_loss, over="both", shared=True, retain_share=self.retain_share)
        return [Train([mixed])]
