"""The one place where settings that were not given get their values: for commands, pages, sweeps and the API."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from explorer.errors import UserError
from explorer.spec import catalog, computed_orders
from explorer.spec.forget import ForgetSet
from explorer.spec.registry import NOTEBOOK
from explorer.spec.settings import MAX_STEPS, Comparison, Settings

IN_MEMORY = "own"  # the dataset of a comparison in the Python API

# Where a search starts, and the number of steps that these rates suit; any other optimizer gets the lowest. With
# updating statistics and SGD with momentum, they are the paper's rate.
_RATES = {
    ("cnn", "update"): ({"sgd-momentum": 1e-5, "sgd": 1e-4, "adam": 1e-6}, None),
    ("cnn", "frozen"): ({"sgd-momentum": 1.5e-5, "sgd": 1.2e-4, "adam": 3.5e-6}, 138),
    ("vit-micro", "frozen"): ({"sgd-momentum": 5e-5, "sgd": 3.6e-4, "adam": 2.2e-5}, 138),
    ("resnet18", "update"): ({"sgd-momentum": 1e-5, "sgd": 1e-4, "adam": 2e-6}, None),
    ("resnet18", "frozen"): ({"sgd-momentum": 2e-5, "sgd": 1.6e-4, "adam": 2e-6}, 157),
    ("vit-b16", "frozen"): ({"sgd-momentum": 3e-4, "sgd": 1.5e-3, "adam": 1e-5}, 16),
}


def is_the_papers_experiment(settings: Comparison) -> bool:
    """Return whether these are the paper's model and data, or their miniature on digits, with its way of ascending."""
    model = "cnn" if settings.dataset == "digits" else "resnet18"
    same_original = settings.dataset in catalog.DATASETS and settings.model == model and not settings.weights
    plain_ascent = settings.method == catalog.ASCENT and not settings.forget
    return same_original and plain_ascent and (settings.optimizer, settings.batchnorm) == ("sgd-momentum", "update")


def dropout_by_default(settings: Settings) -> bool:
    """Return whether to add dropout during ascent. A model that someone else trained is unlearned as it is."""
    trained_by_us = not settings.weights and settings.dataset != IN_MEMORY
    return trained_by_us and catalog.METHODS[settings.method].dropout_by_default


def default_recipe(dataset: str, has_own_weights: bool) -> str:
    """Return the recipe that suits a dataset. With trained weights, it only sets the input size and the subset."""
    return "quick" if dataset in catalog.DATASETS or has_own_weights else catalog.ADAPTIVE


def _usual_settings(draft: Comparison, forget_size: int) -> dict[str, Any]:
    """Return the settings that suit a dataset, model, optimizer, BatchNorm mode and method."""
    # The first guess for a `timm:` model follows the mode that was asked for, whatever its layers.
    batchnorm = draft.batchnorm if catalog.model_choice(draft.model).batchnorm else "frozen"
    batch_size, epochs = (2, 2) if draft.dataset == "digits" else (32, 1)
    steps = epochs * math.ceil(forget_size / batch_size)
    rates, suited_steps = _RATES.get((draft.model, batchnorm), _RATES["resnet18", batchnorm])
    rate = rates.get(draft.optimizer, min(rates.values())) * (suited_steps or steps) / steps
    in_memory = draft.dataset == IN_MEMORY
    return {
        "lr": 1e-5 if in_memory else float(f"{rate:.2g}"),
        "auto_lr": not is_the_papers_experiment(draft),
        "batch_size": batch_size,
        "epochs": epochs,
        "eval_points": 16 if in_memory else min(16, steps // epochs // 3 + 1),
        "ascent_dropout": dropout_by_default(draft),
    }


def draft_of(given: Mapping[str, Any]) -> Comparison:
    """Validate what was given, with placeholders for the settings whose defaults depend on the rest."""
    placeholders = {"forget_class": 0, "lr": 0, "batch_size": 1, "epochs": 1, "eval_points": 1}
    return Comparison.model_validate(placeholders | dict(given))


def with_defaults(
    given: Mapping[str, Any], class_sizes: Sequence[int], has_batchnorm: bool, forget_set: ForgetSet | None = None
) -> Comparison:
    """Complete and check a comparison. `forget_set` is needed only where it is a list that is not stored."""
    draft, given = draft_of(given), dict(given)
    if draft.computed_orders:
        given = computed_orders.with_implied_settings(given, forget_set or draft.forget_set)
        draft = draft_of(given)
    request_sizes = (forget_set or draft.forget_set).sizes(class_sizes)
    usual = _usual_settings(draft, max(request_sizes if draft.forget else class_sizes))
    if "lr" in given or "match_forget" in given:
        usual["auto_lr"] = False
    if draft.method.startswith(NOTEBOOK):
        usual["retain_weight"] = 0
    if not has_batchnorm:
        given["batchnorm"] = "frozen"  # there are no statistics to update
    settings = Comparison.model_validate(usual | given)
    if settings.computed_orders:
        computed_orders.check(settings, len(request_sizes), settings.steps(request_sizes) // settings.epochs)
    if (steps := settings.steps(request_sizes)) > MAX_STEPS:
        raise UserError(f"That is {steps:,} steps; the limit is {MAX_STEPS:,}. Use fewer epochs or larger batches.")
    return settings
