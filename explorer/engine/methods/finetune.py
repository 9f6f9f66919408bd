"""Fine-tuning on the retain set alone. It is the control: every order gives the very same model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.engine.methods.base import Method, Phase, Train, cross_entropy, register

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


@register
class FineTune(Method):
    name, label, position = "finetune", "Fine-tune", 7
    help = "Trains on retain samples alone, so no order can matter."
    uses_retain_weight = False

    def phases(self, settings: Settings) -> list[Phase]:
        return [Train(retain_loss=cross_entropy, retain_weight=1)]
