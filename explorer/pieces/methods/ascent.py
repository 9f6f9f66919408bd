"""Gradient ascent on the forget set: the paper's method."""

from explorer.pieces.engine_types import Settings
from explorer.pieces.method import Method, register
from explorer.pieces.phases import Pass, Phase, Train, negative_cross_entropy


@register
class GradientAscent(Method):
    name, label, position = "ascent", "Ascent", 1
    help = "Raises the error on the forget samples, and does nothing else."

    def phases(self, settings: Settings) -> list[Phase]:
        return [Train([Pass(forget_loss=negative_cross_entropy)])]
