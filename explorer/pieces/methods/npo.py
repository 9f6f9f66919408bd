"""Negative preference optimization (Zhang et al., arXiv 2404.05868)."""

from pydantic import Field

from explorer.pieces.engine_types import Batch, Settings, Tensor
from explorer.pieces.method import PUBLISHED, Method, register, step_matched
from explorer.pieces.phases import CACHE_TEACHER_LOGITS, Phase, cross_entropy, with_warm_up

_BETA = "How soon a sample's pull fades. Near 0 it never does."


@register
class StepMatchedNegativePreference(Method):
    name, label, position = "npo", "NPO", 6
    help = "Like NegGrad+, but a sample's pull fades as it is forgotten."
    uses_retain_weight = True

    beta: float = Field(default=1.0, gt=0, description=_BETA)

    def phases(self, settings: Settings) -> list[Phase]:
        return [CACHE_TEACHER_LOGITS, step_matched(self.forget_loss, cross_entropy, settings)]

    def forget_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return (2 / β) log(1 + (p / p₀)^β). Its gradient is ascent's times 2 p^β / (p^β + p₀^β)."""
        from torch.nn.functional import logsigmoid

        return -2 / self.beta * logsigmoid(self.beta * (batch.outputs.sample_losses() - batch.teacher_losses())).sum()


@register
class NegativePreference(StepMatchedNegativePreference):
    """The authors' NPO + RT, which adds the retain loss."""

    schedule, uses_retain_weight = PUBLISHED, False
    usual_settings = {"optimizer": "adam", "lr": 1e-5, "epochs": 10, "batch_size": 32}

    beta: float = Field(default=0.1, gt=0, description=_BETA)
    weight_decay: float = Field(default=0.01, ge=0, description="The optimizer's weight decay.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [CACHE_TEACHER_LOGITS, with_warm_up(self.forget_loss, cross_entropy, settings, self.weight_decay)]
