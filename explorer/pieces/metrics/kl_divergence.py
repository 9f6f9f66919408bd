"""How far a model's outputs are from the retrained model's."""

import numpy as np

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import register_on_request
from explorer.steps import Steps


@register_on_request("kl", "KL", "nats", "lower", ("retrained",))
def kl_divergence(examined: Examined) -> Steps[float]:
    """The divergence KL(retrained ‖ model) between the two softmax outputs, as a mean over the forget set."""
    assert examined.retrained
    evaluator, forget = examined.setup.evaluator, examined.setup.splits.forget
    target = yield from evaluator.log_probabilities(examined.retrained.model, forget)
    own = yield from evaluator.log_probabilities(examined.model, forget)
    return float((np.exp(target) * (target - own)).sum(1).mean())
