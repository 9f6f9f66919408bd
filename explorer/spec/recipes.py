"""How an original model is fine-tuned, for each dataset, model and recipe name."""

import math
from dataclasses import dataclass, replace

from explorer.pieces.task_kinds import MICRO_GPT, TEXT, task_of_model
from explorer.spec.catalog import ADAPTIVE, AS_IT_IS, SMALL_LANGUAGE_MODEL, model_choice

MAX_ADAPTIVE_EPOCHS = 30


@dataclass(frozen=True)
class Recipe:
    size: int  # side of the model's input in pixels or, for forecasts, the tokens of a typical text
    epochs: int
    lr: float  # Adam's rate; the peak where the schedule is one cycle
    batch_size: int = 64
    one_cycle: bool = True
    flips: bool = True
    classes: int | None = None  # keep only the first so many classes
    train_per_class: int | None = None
    test_per_class: int | None = None
    min_steps: int = 0  # a small training set gets more than `epochs`, to reach this
    weight_decay: float = 0  # decoupled, as in AdamW
    warms_up: bool = False  # whether the learning rate rises in a line for an epoch, and then falls in one

    def epochs_for(self, train_size: int) -> int:
        needed = math.ceil(self.min_steps / math.ceil(train_size / self.batch_size))
        return max(self.epochs, min(needed, MAX_ADAPTIVE_EPOCHS))


@dataclass(frozen=True)
class SampleSizes:
    """Caps on the fixed samples that stand in for a whole split."""

    retain_train: int  # in final figures
    live_forget: int  # in evaluations and stopping rules
    live_retain: int
    followed: int  # forget samples whose predictions each evaluation records


def sample_sizes(model: str, recipe: str) -> SampleSizes:
    """Return the limits for a model, which are small enough that watching a run costs less than the run."""
    if task_of_model(model) is TEXT:
        return SampleSizes(400 if recipe in ("paper", AS_IT_IS) else 100, 40, 100, 40)
    return SampleSizes(500, 50, 100, 32) if model == "vit-b16" else SampleSizes(2000, 200, 400, 140)


def recipe_for(dataset: str, model: str, name: str) -> Recipe:
    if model == "resnet18-cifar":
        return replace(recipe_for(dataset, "resnet18", name), size=32)
    from_scratch = not model_choice(model).download_mb
    if name == ADAPTIVE:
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


def text_recipe(dataset: str, model: str, name: str, with_lora: bool) -> Recipe:
    """Return the recipe for a language model. `paper` is that of TOFU's authors, and the others suit a CPU."""
    tokens = 24 if dataset == "facts" else 64
    if name in ("paper", AS_IT_IS):
        epochs = 5 if name == "paper" else 0
        return Recipe(tokens, epochs, 1e-5, 32, one_cycle=False, flips=False, weight_decay=0.01, warms_up=True)
    is_small = model in (MICRO_GPT, SMALL_LANGUAGE_MODEL)
    subjects = {"quick": 20 if is_small else 5, "standard": 40}.get(name) if dataset == "tofu" else None
    if model == MICRO_GPT:
        return Recipe(tokens, 40, 5e-3, 16, flips=False, classes=subjects, min_steps=1000)
    epochs, lr = (10, 1e-3) if is_small else (5, 3e-4)
    min_steps = 0 if subjects else 200
    return Recipe(tokens, epochs, 3e-3 if with_lora else lr, 8, flips=False, classes=subjects, min_steps=min_steps)
