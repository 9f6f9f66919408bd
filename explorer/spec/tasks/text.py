"""The recipes and defaults of question answering."""

import math
from collections.abc import Sequence
from typing import Any

from explorer.pieces.engine_types import Origin, Settings
from explorer.pieces.method import PUBLISHED
from explorer.pieces.task_kinds import MICRO_GPT
from explorer.spec.catalog import AS_IT_IS, SMALL_LANGUAGE_MODEL
from explorer.spec.recipes import Recipe, SampleSizes

BATCH_SIZE = 4


def usual_origin(dataset: str, has_own_weights: bool) -> dict[str, str]:
    return {"model": MICRO_GPT if dataset == "facts" else SMALL_LANGUAGE_MODEL, "recipe": "quick"}


def training(origin: Origin) -> Recipe:
    """`paper` is the recipe of TOFU's authors, and the others suit a CPU."""
    dataset, model, name = origin.dataset, origin.model, origin.recipe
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
    return Recipe(tokens, epochs, 3e-3 if origin.lora else lr, 8, flips=False, classes=subjects, min_steps=min_steps)


def sample_sizes(origin: Origin) -> SampleSizes:
    return SampleSizes(400 if origin.recipe in ("paper", AS_IT_IS) else 100, 40, 100, 40)


def scale(origin: Origin) -> str:
    return "tiny" if origin.model == MICRO_GPT else "gpu" if origin.recipe == "paper" else "cpu"


def ascent_rate(settings: Settings, steps: int) -> float:
    is_published = settings.recipe == "paper" and settings.schedule == PUBLISHED
    with_adam = settings.training.lr if is_published else max(1e-4, settings.training.lr) / steps
    return float(f"{with_adam if settings.optimizer.startswith('adam') else 10 * with_adam:.2g}")


def usual_steps(draft: Settings, request_sizes: Sequence[int], class_sizes: Sequence[int]) -> dict[str, Any]:
    steps = math.ceil(max(request_sizes) / BATCH_SIZE)
    points = min(16, steps if draft.model == MICRO_GPT else steps // 3 + 1)
    return {"batch_size": BATCH_SIZE, "epochs": 1, "eval_points": points, "lr": ascent_rate(draft, steps)}


def usual_search(draft: Settings) -> dict[str, Any]:
    """Match each order, since one learning rate that suits a shuffle can ruin a language model in another."""
    return {"match_forget": draft.default_target} if draft.has_lr else {}
