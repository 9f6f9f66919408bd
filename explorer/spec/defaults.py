"""The one place where settings that were not given get their values: for commands, pages, sweeps and the API."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from explorer.errors import UserError
from explorer.spec import catalog
from explorer.spec.forget import ForgetSet
from explorer.spec.registry import NOTEBOOK
from explorer.spec.settings import MAX_STEPS, Comparison

IN_MEMORY = "own"  # the dataset of a comparison in the Python API

# Default rates, and the number of steps that they suit; any other optimizer gets the lowest. With frozen
# statistics they aim at partial forgetting, on digits or standard CIFAR-10. For the two pretrained models the rate
# of plain SGD, and ViT-B/16's of Adam, are scaled from the others rather than searched for.
_RATES = {
    ("cnn", "update"): ({"sgd-momentum": 1e-5, "sgd": 1e-4, "adam": 1e-6}, None),
    ("cnn", "frozen"): ({"sgd-momentum": 1.5e-5, "sgd": 1.2e-4, "adam": 3.5e-6}, 138),
    ("vit-micro", "frozen"): ({"sgd-momentum": 5e-5, "sgd": 3.6e-4, "adam": 2.2e-5}, 138),
    ("resnet18", "update"): ({"sgd-momentum": 1e-5, "sgd": 1e-4, "adam": 2e-6}, None),
    ("resnet18", "frozen"): ({"sgd-momentum": 2e-5, "sgd": 1.6e-4, "adam": 2e-6}, 157),
    ("vit-b16", "frozen"): ({"sgd-momentum": 3e-4, "sgd": 1.5e-3, "adam": 1e-5}, 16),
}


# Each other method's rate on digits as a multiple of ascent's, with SGD and with Adam: see benchmarks/defaults.py.
# Fine-tuning forgets only once its steps are unstable, so its rates lie a little beyond where that begins.
_SET_UPS = ("cnn", "update"), ("cnn", "frozen"), ("vit-micro", "frozen")
_FACTORS = {
    "neggrad+": ((8.1, 56), (1.6, 1.3), (1.1, 1.2)),
    "relabel": ((12, 130), (0.11, 2.2), (3.3, 7.5)),
    "salun": ((12, 130), (0.11, 2.2), (3.3, 7.5)),
    "scrub": ((2.6, 40), (0.57, 0.86), (0.65, 0.75)),
    "npo": ((19, 61), (1.8, 1.4), (1.9, 1.4)),
    "finetune": ((500, 2000), (75, 400), (25, 100)),
}


def rate_was_measured(dataset: str, model: str, recipe: str, optimizer: str, batchnorm: str) -> bool:
    """Return whether the default rate comes from runs of these very settings, or from the paper."""
    if dataset == "digits":
        return model in ("cnn", "vit-micro") and recipe != "paper"
    if (model, batchnorm, optimizer) == ("resnet18", "update", "sgd-momentum"):
        return dataset in catalog.DATASETS
    tried = {("resnet18", "sgd-momentum"), ("resnet18", "adam"), ("vit-b16", "sgd-momentum")}
    return (dataset, recipe, batchnorm) == ("cifar10", "standard", "frozen") and (model, optimizer) in tried


def _usual_settings(draft: Comparison, forget_size: int) -> dict[str, Any]:
    """Return the settings that suit a dataset, model, optimizer, BatchNorm mode and method."""
    # The default rate of a `timm:` model follows the mode that was asked for, whatever its layers.
    batchnorm = draft.batchnorm if catalog.model_choice(draft.model).batchnorm else "frozen"
    method = catalog.ASCENT if draft.method == "neggrad+" and not draft.trains_on_retain else draft.method
    batch_size, epochs = (2, 2) if draft.dataset == "digits" else (32, 1)
    steps = epochs * math.ceil(forget_size / batch_size)
    rates, suited_steps = _RATES.get((draft.model, batchnorm), _RATES["resnet18", batchnorm])
    rate = rates.get(draft.optimizer, min(rates.values())) * (suited_steps or steps) / steps
    if method in _FACTORS and (draft.model, batchnorm) in _SET_UPS:
        rate *= _FACTORS[method][_SET_UPS.index((draft.model, batchnorm))][draft.optimizer == "adam"]

    measured = rate_was_measured(draft.dataset, draft.model, draft.recipe, draft.optimizer, batchnorm)
    if method == catalog.ASCENT:
        search = bool(draft.forget) and batchnorm == "frozen"
    else:
        search = not (measured and draft.dataset == "digits" and draft.optimizer != "sgd" and not draft.forget)
    in_memory = draft.dataset == IN_MEMORY
    return {
        "lr": 1e-5 if in_memory else float(f"{rate:.2g}"),
        "auto_lr": search,
        "batch_size": batch_size,
        "epochs": epochs,
        "eval_points": 16 if in_memory else min(16, steps // epochs // 3 + 1),
        "ascent_dropout": catalog.METHODS[method].dropout_by_default,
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
    request_sizes = (forget_set or draft.forget_set).sizes(class_sizes)
    usual = _usual_settings(draft, max(request_sizes if draft.forget else class_sizes))
    if "lr" in given or "match_forget" in given:
        usual["auto_lr"] = False
    if draft.method.startswith(NOTEBOOK):
        usual["retain_weight"] = 0
    if not has_batchnorm:
        given["batchnorm"] = "frozen"  # there are no statistics to update
    settings = Comparison.model_validate(usual | given)
    if (steps := settings.steps(request_sizes)) > MAX_STEPS:
        raise UserError(f"That is {steps:,} steps; the limit is {MAX_STEPS:,}. Use fewer epochs or larger batches.")
    return settings
