"""How far a model's outputs are from the retrained model's."""

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import register_on_request
from explorer.steps import Steps


@register_on_request("kl", "KL", "nats", "lower", ("retrained",))
def kl_divergence(examined: Examined) -> Steps[float]:
    """The divergence KL(retrained ‖ model) between the two softmax outputs, as a mean over the forget set's labels
    or tokens.
    """
    assert examined.retrained
    setup = examined.setup
    return setup.evaluator.kl_divergence(examined.retrained.model, examined.model, setup.splits.forget)
