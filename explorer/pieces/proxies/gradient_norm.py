"""The gradient norm proxy."""

from explorer.pieces.engine_types import ModelAdapter, Samples, Settings
from explorer.pieces.proxy import Scored, Scorer, register_proxy


@register_proxy("grad-norm", "Gradient norm", position=3, cost=6, needs_gradients=True)
def make_scorer(model: ModelAdapter, forget: Samples, _settings: Settings) -> Scorer:
    """The length of the sample's own gradient, over all parameters."""
    norms_of = model.gradient_norms(checked_on=forget[:3])
    return lambda batch: Scored(norms_of(batch))
