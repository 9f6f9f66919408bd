"""The recipes and defaults of image classification."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from explorer.pieces.engine_types import Origin, Settings
from explorer.spec import catalog
from explorer.spec.recipes import Recipe, SampleSizes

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


def usual_origin(dataset: str, has_own_weights: bool) -> dict[str, str]:
    """With trained weights, a recipe only sets the inputs and the subset."""
    return {"model": "cnn", "recipe": "quick" if dataset in catalog.DATASETS or has_own_weights else catalog.ADAPTIVE}


def recipe_for(dataset: str, model: str, name: str) -> Recipe:
    if model == "resnet18-cifar":
        return replace(recipe_for(dataset, "resnet18", name), size=32)
    from_scratch = not catalog.model_choice(model).download_mb
    if name == catalog.ADAPTIVE:
        quick = recipe_for(dataset, model, "quick")
        # A mirrored letter, digit or sign may belong to another class.
        steps = 1000 if from_scratch else 100 if model == "vit-b16" else 300
        return replace(quick, min_steps=steps, batch_size=min(32, quick.batch_size), flips=False)
    if name == "paper":
        size = (8 if dataset == "digits" else 32) if from_scratch else 224
        return Recipe(size, epochs=10, lr=1e-4, one_cycle=False, flips=dataset != "digits")
    if dataset == "digits":
        if from_scratch:
            return Recipe(8, epochs=12 if model == "cnn" else 30, lr=3e-3, flips=False)
        return Recipe(32, epochs=3, lr=1e-4 if model == "vit-b16" else 1e-3, flips=False)

    if model == "vit-b16":
        standard = Recipe(112, epochs=1, lr=1e-4, batch_size=32, train_per_class=500, test_per_class=100)
        quick = replace(standard, batch_size=16, train_per_class=100, test_per_class=25)
    else:
        standard = Recipe(32 if from_scratch else 64, epochs=5, lr=3e-3 if from_scratch else 1e-3, batch_size=128)
        quick = replace(standard, epochs=3, batch_size=64, train_per_class=1000, test_per_class=200)
    recipe = quick if name == "quick" else standard
    if dataset == "tiny-imagenet":
        # Dropping classes, not samples, keeps the forget set at its full 500 images.
        return replace(recipe, classes=20) if name == "quick" or model == "vit-b16" else replace(recipe, epochs=4)
    return recipe


def training(origin: Origin) -> Recipe:
    recipe = recipe_for(origin.dataset, origin.model, origin.recipe)
    return replace(recipe, size=origin.input_size) if origin.input_size else recipe


def sample_sizes(origin: Origin) -> SampleSizes:
    return SampleSizes(500, 50, 100, 32) if origin.model == "vit-b16" else SampleSizes(2000, 200, 400, 140)


def scale(origin: Origin) -> str:
    return "tiny" if (size := origin.training.size) <= 8 else "cpu" if size < 224 else "gpu"


def ascent_rate(settings: Settings, steps: int) -> float:
    # The first guess for a `timm:` model follows the mode that was asked for, whatever its layers.
    batchnorm = settings.batchnorm if catalog.model_choice(settings.model).batchnorm else "frozen"
    rates, suited_steps = _RATES.get((settings.model, batchnorm), _RATES["resnet18", batchnorm])
    rate = rates.get(settings.optimizer, min(rates.values())) * (suited_steps or steps) / steps
    return float(f"{rate:.2g}")


def usual_steps(draft: Settings, request_sizes: Sequence[int], class_sizes: Sequence[int]) -> dict[str, Any]:
    """Every single class gets those of the largest, so that they can be compared."""
    batch_size, epochs = (2, 2) if draft.dataset == "digits" else (32, 1)
    steps = math.ceil(max(request_sizes if draft.forget else class_sizes) / batch_size)
    points = 16 if draft.dataset == catalog.IN_MEMORY else min(16, steps // 3 + 1)
    return {"batch_size": batch_size, "epochs": epochs, "eval_points": points, "lr": ascent_rate(draft, epochs * steps)}


def usual_search(draft: Settings) -> dict[str, Any]:
    """The paper's model and data, or their miniature on digits, keep the paper's rate under its way of ascending."""
    model = "cnn" if draft.dataset == "digits" else "resnet18"
    same_original = draft.dataset in catalog.DATASETS and draft.model == model and not draft.weights
    same_ascent = (draft.method, draft.optimizer, draft.batchnorm) == (catalog.ASCENT, "sgd-momentum", "update")
    return {"auto_lr": not (same_original and same_ascent and not draft.forget)}
