"""What an optimized or adversarial order implies, and the settings under which one cannot be computed."""

from collections.abc import Mapping
from typing import Any

from explorer.errors import UserError
from explorer.pieces.task_kinds import TaskKind
from explorer.spec import catalog
from explorer.spec.comparison import Comparison
from explorer.spec.forget import ForgetSet
from explorer.spec.settings import Settings

MOMENTUM = {"sgd-momentum": 0.9, "sgd": 0.0}  # of the optimizers whose steps the search can differentiate
CLASS_TARGET = 10.0  # forget-train accuracy. At 50% most shuffles do too little damage for an order to win any back


def with_implied_settings(given: Mapping[str, Any], forget_set: ForgetSet, task: TaskKind) -> dict[str, Any]:
    """Freeze BatchNorm and set a target, unless they are given. Orders are only comparable at equal forgetting."""
    target = CLASS_TARGET if forget_set.classes and task.has_classes else forget_set.default_target(task)
    return {"batchnorm": "frozen", "match_forget": target} | dict(given) | {"auto_lr": False, "tuned": False}


def can_be_differentiated(settings: Settings) -> bool:
    """Return whether the search can take a gradient through the steps. If not, it only runs trials.

    That is derived for a classifier's plain ascent by SGD. Updating statistics and clipping would make one sample's
    effect depend on the rest of its batch, and bfloat16 rounds away the differences that it measures.
    """
    is_plain_ascent = settings.method == catalog.ASCENT and not (settings.repair_epochs or settings.clip_norm)
    is_exact = settings.batchnorm == "frozen" and settings.precision != "bfloat16"
    return settings.task.has_classes and is_plain_ascent and settings.optimizer in MOMENTUM and is_exact


def check(settings: Comparison, request_count: int, forget_size: int) -> None:
    faults = {
        "no order can change this method. Choose another": not settings.trains_on_forget,
        "orders are compared at equal forgetting, which takes a learning rate": not settings.has_lr,
        "a stopping rule lets the order change the number of steps. Turn it off": (
            settings.stop_forget is not None or settings.stop_retain is not None
        ),
        "it is one order for all epochs. Turn rescoring off": settings.rescore,
        "requests that come in turn have an order each. Forget them together": request_count > 1,
        "the whole forget set is one batch, which has no order. Use a smaller batch size": (
            settings.batch_size >= forget_size and not settings.mixes_the_sets
        ),
    }
    if reason := next((reason for reason, applies in faults.items() if applies), None):
        raise UserError(f"The {settings.computed_orders[0]} order cannot be computed here: {reason}.")
