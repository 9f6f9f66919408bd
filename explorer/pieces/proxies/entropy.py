"""The entropy proxy of a language model."""

from explorer.pieces.engine_types import ModelAdapter, Samples, Settings
from explorer.pieces.proxy import Scored, Scorer, register_proxy
from explorer.pieces.task_kinds import TEXT


@register_proxy("entropy", "Entropy", position=4, cost=2, tasks=(TEXT,))
def make_scorer(model: ModelAdapter, _forget: Samples, _settings: Settings) -> Scorer:
    """How unsure the model is of the next token, as a mean over the answer."""

    def score(batch: Samples) -> Scored:
        (outputs,) = model.forward([batch])
        log_probabilities = outputs.logits.log_softmax(1)
        entropies = -(log_probabilities.exp() * log_probabilities.nan_to_num()).sum(1)
        return Scored(outputs.sum_by_sample(entropies).cpu().double().numpy() / batch.target_counts)

    return score
