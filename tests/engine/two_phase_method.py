"""A method with two phases. Put into `explorer/engine/methods/`, this file is all that it takes to offer it."""

from pydantic import Field

from explorer.engine.methods.base import Method, register
from explorer.engine.methods.losses import cross_entropy, negative_cross_entropy
from explorer.engine.methods.phases import Pass, Train


@register
class ImpairThenRepair(Method):
    name, label = "impair-repair", "Impair, then repair"
    help = "Ascends on the forget set, and then trains on the retain set."

    descent_epochs: int = Field(default=1, ge=1, le=20, description="Epochs on the retain set.")

    def phases(self, settings):
        repair = Train([Pass(retain_loss=cross_entropy)], epochs=self.descent_epochs, lr=2 * settings.lr)
        return [Train([Pass(forget_loss=negative_cross_entropy)]), repair]
