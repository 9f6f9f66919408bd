"""NegGrad+ (Kurmanji et al., arXiv 2302.09880): ascent on the forget set beside descent on the retain set."""

from explorer.pieces.engine_types import Settings
from explorer.pieces.method import PUBLISHED, Method, register, step_matched
from explorer.pieces.phases import Pass, Phase, Train, cross_entropy, negative_cross_entropy


@register
class StepMatchedNegGradPlus(Method):
    name, label, position = "neggrad+", "NegGrad+", 2
    help = "Ascent, while training on retain samples."
    uses_retain_weight = True

    def phases(self, settings: Settings) -> list[Phase]:
        return [step_matched(negative_cross_entropy, cross_entropy, settings)]


@register
class NegGradPlus(StepMatchedNegGradPlus):
    schedule = PUBLISHED
    usual_settings = {
        "retain_weight": 0.95,
        "optimizer": "sgd",
        "lr": 0.01,
        "epochs": 10,
        "batch_size": 128,
        "batchnorm": "frozen",  # the authors' loop keeps the model in evaluation mode
    }

    def phases(self, settings: Settings) -> list[Phase]:
        weights = 1 - settings.retain_weight, settings.retain_weight
        return [Train([Pass(negative_cross_entropy, cross_entropy, *weights, over="retain")])]
