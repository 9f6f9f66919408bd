"""Gradient ascent on the forget set: the paper's method."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.engine.methods.base import Method, Phase, Train, negative_cross_entropy, register

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


@register
class GradientAscent(Method):
    name, label, position = "ascent", "Ascent", 1
    help = "Raises the error on the forget samples, and does nothing else."
    uses_retain_weight = False

    def phases(self, settings: Settings) -> list[Phase]:
        return [Train(forget_loss=negative_cross_entropy)]
