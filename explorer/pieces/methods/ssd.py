"""Selective Synaptic Dampening (Foster et al., arXiv 2308.07707): shrinking the weights that the forget set needs."""

from pydantic import Field

from explorer.pieces.engine_types import Context, ForgetSet, Settings
from explorer.pieces.method import PUBLISHED, Method, register
from explorer.pieces.phases import Edit, Phase
from explorer.pieces.task_kinds import IMAGES
from explorer.steps import Steps


@register
class SynapticDampening(Method):
    name, label, position = "ssd", "SSD", 8
    help = "Shrinks the weights that matter far more to the forget set than to all the data. No order can matter."
    schedule, usual_settings = PUBLISHED, {"batch_size": 64}
    tasks = (IMAGES,)
    uses_lr, seeded = False, True
    tuned_parameters = ("selection_weighting", "dampening_constant")

    selection_weighting: float = Field(
        default=10.0,
        gt=0,
        description="α: a weight is dampened if it is this many times as important to the forget set.",
    )
    dampening_constant: float = Field(default=1.0, ge=0, description="λ: the lower it is, the more a weight shrinks.")
    by_class: bool = Field(
        default=False, description="Sort the batches by class. By default where whole classes are forgotten."
    )

    @classmethod
    def usual_parameters(cls, dataset: str, forget_set: ForgetSet) -> dict[str, object]:
        return {"by_class": True} if forget_set.classes else {}

    def at_strength(self, settings: Settings, strength: float) -> dict[str, object]:
        """A lower α selects more weights. One that is selected only shrinks if λ is below its ratio, so λ follows."""
        alpha = float(f"{self.selection_weighting / strength:.3g}")
        tuned = {"selection_weighting": alpha, "dampening_constant": min(self.dampening_constant, alpha)}
        return {"lr": 0, "param": settings.parameters | tuned}

    def phases(self, settings: Settings) -> list[Phase]:
        return [Edit(self.dampen, uses_retain=True)]

    def dampen(self, context: Context) -> Steps[None]:
        """Multiply each selected weight by min(1, λ × its importance to all the data / that to the forget set)."""
        batching = context.spec.batch_size, None if self.by_class else context.spec.seed
        to_forget_set = yield from context.teacher.importance([context.forget], *batching)
        to_all = yield from context.teacher.importance([context.retain, context.forget], *batching)
        for parameter, forget, overall in zip(context.model.parameters, to_forget_set, to_all, strict=True):
            factor = (self.dampening_constant * overall / forget).clamp(max=1)
            parameter.detach().mul_(factor.where(forget > self.selection_weighting * overall, 1))
