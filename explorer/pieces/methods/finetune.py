"""Fine-tuning on the retain set alone. It is the control: every order gives the very same model."""

from pydantic import Field

from explorer.pieces.engine_types import Settings
from explorer.pieces.method import PUBLISHED, Method, register
from explorer.pieces.methods.random_labels import SALUN_SETTINGS, salun_lr_schedule
from explorer.pieces.phases import Pass, Phase, Train, cross_entropy


@register
class StepMatchedFineTune(Method):
    name, label, position = "finetune", "Fine-tune", 7
    help = "Trains on retain samples alone, so no order can matter."

    def phases(self, settings: Settings) -> list[Phase]:
        return [Train([Pass(retain_loss=cross_entropy)])]


@register
class FineTune(StepMatchedFineTune):
    """The baseline of Fan et al., arXiv 2310.12508."""

    schedule, usual_settings = PUBLISHED, SALUN_SETTINGS

    weight_decay: float = Field(default=5e-4, ge=0, description="The optimizer's weight decay.")

    def phases(self, settings: Settings) -> list[Phase]:
        descent = Pass(retain_loss=cross_entropy, over="retain")
        return [Train([descent], lr_schedule=salun_lr_schedule, weight_decay=self.weight_decay)]
