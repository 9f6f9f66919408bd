"""Gradient ascent on the forget set: the paper's method."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.pieces.method import Method, register
from explorer.pieces.phases import Pass, Phase, Train, negative_cross_entropy

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


@register
class GradientAscent(Method):
    name, label, position = "ascent", "Ascent", 1
    help = "Raises the error on the forget samples, and does nothing else."

    def phases(self, settings: Settings) -> list[Phase]:
        return [Train([Pass(forget_loss=negative_cross_entropy)])]
