"""The MC-dropout proxy: the entropy of the mean softmax over many passes with dropout before the head."""

from explorer.pieces.engine_types import ModelAdapter, Samples, Settings
from explorer.pieces.proxy import Scored, Scorer, register_proxy
from explorer.pieces.task_kinds import IMAGES


@register_proxy("mc-dropout", "MC-dropout entropy", position=1, settings=("dropout", "passes"), tasks=(IMAGES,))
def make_scorer(model: ModelAdapter, _forget: Samples, settings: Settings) -> Scorer:
    """How unsure the model is, over many passes with dropout on."""
    from torch.special import entr

    def score(batch: Samples) -> Scored:
        logits, predictions = model.dropout_passes(batch, settings.passes, settings.dropout, settings.base_seed)
        return Scored(entr(logits.cpu().double().softmax(-1).mean(1)).sum(-1).numpy(), predictions)

    return score
