"""What a per-example audit asks for: how many reference models, with which seeds, in which jobs."""

import re

from explorer.errors import UserError
from explorer.spec.comparison import Comparison
from explorer.spec.request import Request
from explorer.spec.settings import Settings

MIN_MODELS, MAX_MODELS = 4, 128  # of each kind
SEED_STRIDE = 1_000_003
ONLY_CLASSIFIERS = "The per-example audit is for classifiers. A language model's audit has the Min-K% attack."
NO_RECIPE = (
    "A per-example audit trains many models like the original, and only you have the recipe of your own weights. "
    "In Python, give your training function: explorer.compare(…).audit(per_example=True, train_model=…)"
)


def model_count(dataset: str, asked: object = None) -> int:
    """Return how many original models to train, and as many retrained ones."""
    if asked is None:
        return 16 if dataset == "digits" else 8
    if isinstance(asked, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", asked):
        asked = int(asked)
    if type(asked) is not int or not MIN_MODELS <= asked <= MAX_MODELS:
        raise UserError(f"Invalid models '{str(asked)[:40]}': give a whole number from {MIN_MODELS} to {MAX_MODELS}.")
    return asked


def reference_seed(settings: Settings, index: int) -> int:
    """Return the seed of a pair of reference models. It is never that of the run's own original."""
    return (settings.base_seed + SEED_STRIDE * (index + 1)) % 2**32


def requests(settings: Comparison, models: object = None, spread: bool = True) -> list[Request]:
    """Return the jobs that audit a comparison's one run for each example.

    The last does whatever the others have not. They are there so that several workers can share the work.
    """
    if not settings.task.has_classes:
        raise UserError(ONLY_CLASSIFIERS)
    if settings.weights:
        raise UserError(NO_RECIPE)
    count = model_count(settings.dataset, models)
    pairs = [Request(kind="reference", settings=settings, reference=index) for index in range(count if spread else 0)]
    return [*pairs, Request(kind="audit", settings=settings, models=count)]
