"""What an optimized or adversarial order implies, and the settings under which one cannot be computed."""

from collections.abc import Mapping
from typing import Any

from explorer.errors import UserError
from explorer.spec import catalog
from explorer.spec.comparison import Comparison
from explorer.spec.forget import ForgetSet

MOMENTUM = {"sgd-momentum": 0.9, "sgd": 0.0}  # of the optimizers whose steps the search can differentiate
CLASS_TARGET = 10.0  # forget-train accuracy. At 50% most shuffles do too little damage for an order to win any back


def with_implied_settings(given: Mapping[str, Any], forget_set: ForgetSet) -> dict[str, Any]:
    """Freeze BatchNorm and set a target, unless they are given. Orders are only comparable at equal forgetting."""
    target = CLASS_TARGET if forget_set.classes else forget_set.default_target
    return {"batchnorm": "frozen", "match_forget": target} | dict(given) | {"auto_lr": False, "tuned": False}


def check(settings: Comparison, request_count: int, steps_per_epoch: int) -> None:
    faults = {
        "it is derived for gradient ascent alone. Choose that method": settings.method != catalog.ASCENT,
        "it cannot follow the repair's steps. Set its epochs to 0": settings.repair_epochs,
        "it is derived for the steps of SGD. Choose SGD, with or without momentum": settings.optimizer not in MOMENTUM,
        "updating statistics make one sample's gradient depend on the rest of its batch. Freeze BatchNorm": (
            settings.batchnorm == "update"
        ),
        "clipping makes one sample's effect depend on the rest of its batch. Turn it off": settings.clip_norm,
        "a stopping rule lets the order change the number of steps. Turn it off": (
            settings.stop_forget is not None or settings.stop_retain is not None
        ),
        "it is one order for all epochs. Turn rescoring off": settings.rescore,
        "bfloat16 rounds away the differences that it measures. Use float32": settings.precision == "bfloat16",
        "requests that come in turn have an order each. Forget them together": request_count > 1,
        "the whole forget set is one batch, which has no order. Use a smaller batch size": steps_per_epoch < 2,
    }
    if reason := next((reason for reason, applies in faults.items() if applies), None):
        raise UserError(f"The {settings.computed_orders[0]} order cannot be computed here: {reason}.")
