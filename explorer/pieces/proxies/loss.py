"""The loss proxy: each sample's cross-entropy."""

from explorer.pieces.engine_types import ModelAdapter, Samples, Settings
from explorer.pieces.proxy import Scored, Scorer, register_proxy


@register_proxy("loss", "Loss", position=2)
def make_scorer(model: ModelAdapter, _forget: Samples, _settings: Settings) -> Scorer:
    """The sample's cross-entropy: how wrong the model is."""

    def score(batch: Samples) -> Scored:
        predictions = model.predict(batch, plain_kernels=True)
        return Scored(predictions.losses, predictions)

    return score
