"""Gradient difference (Liu et al., arXiv 2203.12817), as TOFU runs it. It is NegGrad+'s published form for text."""

from pydantic import Field

from explorer.pieces.engine_types import Settings
from explorer.pieces.method import PUBLISHED, Method, register
from explorer.pieces.phases import Phase, cross_entropy, negative_cross_entropy, with_warm_up
from explorer.pieces.task_kinds import TEXT


@register
class GradientDifference(Method):
    name, label, position = "graddiff", "GradDiff", 2
    help = "Ascent, while training on as many retain answers."
    tasks, schedule = (TEXT,), PUBLISHED

    weight_decay: float = Field(default=0.01, ge=0, description="The optimizer's weight decay.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [with_warm_up(negative_cross_entropy, cross_entropy, settings, self.weight_decay)]
