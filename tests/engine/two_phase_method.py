"""A method with two phases. Put into `explorer/engine/methods/`, this file is all that it takes to offer it."""

from pydantic import Field

from explorer.engine.methods.base import Method, Train, cross_entropy, negative_cross_entropy, register


@register
class ImpairThenRepair(Method):
    name, label = "impair-repair", "Impair, then repair"
    help = "Ascends on the forget set, and then trains on the retain set."
    uses_retain_weight = False

    repair_epochs: int = Field(default=1, ge=1, le=20, description="Epochs on the retain set.")

    def phases(self, settings):
        repair = Train(retain_loss=cross_entropy, retain_weight=1, epochs=self.repair_epochs, lr_factor=2)
        return [Train(forget_loss=negative_cross_entropy), repair]
