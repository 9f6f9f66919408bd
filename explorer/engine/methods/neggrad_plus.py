"""NegGrad+ (Kurmanji et al., arXiv 2302.09880): ascent on the forget set beside descent on the retain set."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.engine.methods.base import Method, Phase, Train, cross_entropy, negative_cross_entropy, register

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


@register
class NegGradPlus(Method):
    name, label, position = "neggrad+", "NegGrad+", 2
    help = "Ascent, while training on retain samples."

    def phases(self, settings: Settings) -> list[Phase]:
        return [Train(negative_cross_entropy, cross_entropy, settings.retain_weight)]
