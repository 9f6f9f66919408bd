"""SalUn (Fan et al., arXiv 2310.12508): random labels, on the weights with the largest forget gradient."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from pydantic import Field

from explorer.engine.methods.base import Apply, Context, Method, Phase, Train, cross_entropy, register
from explorer.engine.methods.lazy_torch import torch
from explorer.engine.methods.random_labels import wrong_label_loss
from explorer.tasks import Task

if TYPE_CHECKING:
    from explorer.spec.settings import Settings


def _mask_gradient(mask: torch.Tensor, parameter: torch.Tensor) -> None:
    if parameter.grad is not None:
        parameter.grad.mul_(mask)


@register
class SalUn(Method):
    name, label, position = "salun", "SalUn", 4
    help = "Random labels, on the half of the weights that the forget set pulls at most."
    seeded = True

    salient_share: float = Field(default=0.5, gt=0, lt=1, description="The share of the weights that may change.")

    def phases(self, settings: Settings) -> list[Phase]:
        masking = Apply(self.freeze_other_weights, changes_model=False)
        return [masking, Train(wrong_label_loss, cross_entropy, settings.retain_weight)]

    def freeze_other_weights(self, context: Context) -> Task[None]:
        """Zero the gradient of every weight whose summed forget gradient is not among the largest."""
        saliencies = [gradient.abs() for gradient in (yield from context.teacher.forget_gradient())]
        all_saliencies = torch.cat([each.flatten().cpu() for each in saliencies])
        threshold = all_saliencies.kthvalue(math.ceil(len(all_saliencies) * (1 - self.salient_share))).values.item()
        for parameter, saliency in zip(context.model.parameters, saliencies, strict=True):
            hook = parameter.register_post_accumulate_grad_hook(partial(_mask_gradient, saliency > threshold))
            context.cleanup.enter_context(hook)
