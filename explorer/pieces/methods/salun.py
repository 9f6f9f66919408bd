"""SalUn (Fan et al., arXiv 2310.12508): random labels, on the weights with the largest forget gradient."""

import math
from functools import partial

import numpy as np
from pydantic import Field

from explorer.pieces.engine_types import Context, Settings, Tensor
from explorer.pieces.method import register
from explorer.pieces.methods.random_labels import SALUN_SETTINGS, RandomLabels, StepMatchedRandomLabels
from explorer.pieces.phases import Phase, Prepare
from explorer.steps import Steps

_HELP = "Random labels, on the half of the weights that the forget set pulls at most."
_SHARE = "The share of the weights that may change."


def _mask_gradient(mask: Tensor, parameter: Tensor) -> None:
    if parameter.grad is not None:
        parameter.grad.mul_(mask)


def _restore_other_weights(context: Context, masks: list[Tensor]) -> None:
    for parameter, start, mask in zip(context.model.parameters, context.teacher.model.parameters, masks, strict=True):
        parameter.detach().copy_(parameter.detach().where(mask, start.detach()))


def freeze_other_weights(salient_share: float, weight_decay: float, context: Context) -> Steps[None]:
    """Let only those weights change whose summed forget gradient is among the largest."""
    saliencies = [gradient.abs() for gradient in (yield from context.teacher.forget_gradient())]
    all_saliencies = np.concatenate([saliency.flatten().cpu().numpy() for saliency in saliencies])
    rank = math.ceil(len(all_saliencies) * (1 - salient_share)) - 1
    threshold = float(np.partition(all_saliencies, rank)[rank])
    masks = [saliency > threshold for saliency in saliencies]
    for parameter, mask in zip(context.model.parameters, masks, strict=True):
        context.cleanup.enter_context(parameter.register_post_accumulate_grad_hook(partial(_mask_gradient, mask)))
    if weight_decay:  # which moves a weight even without a gradient
        context.after_update.append(partial(_restore_other_weights, context, masks))


@register
class StepMatchedSalUn(StepMatchedRandomLabels):
    name, label, position, help = "salun", "SalUn", 4, _HELP

    salient_share: float = Field(default=0.5, gt=0, lt=1, description=_SHARE)

    def phases(self, settings: Settings) -> list[Phase]:
        return [Prepare(partial(freeze_other_weights, self.salient_share, 0)), *super().phases(settings)]


@register
class SalUn(RandomLabels):
    name, label, position, help = "salun", "SalUn", 4, _HELP
    usual_settings = SALUN_SETTINGS | {"lr": 0.013}

    salient_share: float = Field(default=0.5, gt=0, lt=1, description=_SHARE)

    def phases(self, settings: Settings) -> list[Phase]:
        masking = Prepare(partial(freeze_other_weights, self.salient_share, self.weight_decay))
        return [masking, *super().phases(settings)]
