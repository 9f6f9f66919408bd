"""What a method is: its own typed parameters, and a list of phases."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict

from explorer.engine.methods.losses import cross_entropy, negative_cross_entropy
from explorer.engine.methods.phases import Call, Loss, Pass, Phase, Train
from explorer.spec.registry import Registry, is_registered_name

if TYPE_CHECKING:
    from explorer.spec.forget import ForgetSet
    from explorer.spec.settings import Settings

PUBLISHED, STEP_MATCHED = "published", "step-matched"


class Method(BaseModel):
    """Subclass this and `register` it. Its fields are its parameters, which `--param NAME=VALUE` sets.

    A name can have two classes: one for each schedule.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]  # as `--method` takes it
    label: ClassVar[str]
    help: ClassVar[str]
    position: ClassVar[int] = 100  # in lists of the methods
    schedule: ClassVar[str] = STEP_MATCHED
    usual_settings: ClassVar[Mapping[str, object]] = {}  # where its defaults differ from those of ascent
    uses_lr: ClassVar[bool] = True  # whether it steps with the run's optimizer, learning rate and epochs
    tuned_parameters: ClassVar[tuple[str, ...]] = ()  # those that `at_strength` sets, if it has no learning rate
    uses_retain_weight: ClassVar[bool] = False
    seeded: ClassVar[bool] = False  # whether its own losses draw anything from the run's seed

    @classmethod
    def usual_parameters(cls, dataset: str, forget_set: ForgetSet) -> dict[str, object]:
        """Return the switches that its authors turn on for this data."""
        return {}

    def at_strength(self, settings: Settings, strength: float) -> dict[str, object]:
        """Return the settings that make it forget so many times as hard. Tuning tries these."""
        return {"lr": float(f"{settings.lr * strength:.3g}")}

    def phases(self, settings: Settings) -> list[Phase]:
        raise NotImplementedError


def step_matched(forget_loss: Loss, retain_loss: Loss, settings: Settings) -> Train:
    """Return a phase with ascent's steps, each of which lowers (1 − α) × the forget loss + α × the retain loss."""
    weights = 1 - settings.retain_weight, settings.retain_weight
    return Train([Pass(forget_loss, retain_loss, *weights, shared=settings.shared_pass)])


class UserLoss(Method):
    """A forget loss that was given to the Python API. Only its name is stored, so it can be run only there."""

    help = "A loss of your own."
    usual_settings = {"retain_weight": 0}
    uses_retain_weight = True
    _loss: Any = None  # a Loss; pydantic would load torch to read that annotation

    @classmethod
    def using(cls, loss: Loss) -> UserLoss:
        method = cls()
        method._loss = loss
        return method

    def phases(self, settings: Settings) -> list[Phase]:
        # Without its function, as in a stored run, these phases only describe what was done.
        return [step_matched(self._loss or negative_cross_entropy, cross_entropy, settings)]


class UserFunction(Method):
    """A whole method of a user's. Its parameters are checked where its code is known: see `spec.user_methods`."""

    model_config = ConfigDict(extra="allow")

    help = "A method of your own."
    usual_settings = {"batch_size": 32}
    uses_lr, seeded = False, True
    _function: Callable[..., object] | None = None

    @classmethod
    def using(cls, function: Callable[..., object]) -> UserFunction:
        method = cls()
        method._function = function
        return method

    def phases(self, settings: Settings) -> list[Phase]:
        return [Call(self._function, settings.parameters)]


@cache
def _describe_users_method(name: str) -> type[Method]:
    if is_registered_name(name):
        kind, label = UserFunction, name.partition("@")[0].rpartition(":")[2]
        return type(label, (kind,), {"label": label, "__module__": __name__})
    return type(name, (UserLoss,), {"label": name, "__module__": __name__})


METHODS = Registry(_describe_users_method, describes_code=True)  # as published, where there are two schedules
STEP_MATCHED_VARIANTS: dict[str, type[Method]] = {}
MethodType = TypeVar("MethodType", bound=type[Method])


def register(method: MethodType) -> MethodType:
    """Offer a method in the options, in sweeps and on the pages. A step-matched variant goes first."""
    if method.schedule == PUBLISHED and method.name in METHODS:
        STEP_MATCHED_VARIANTS[method.name] = METHODS[method.name]
    METHODS[method.name] = method
    offered = sorted(METHODS.items(), key=lambda item: item[1].position)
    METHODS.clear()
    METHODS.update(offered)
    return method


def method_class(name: str, schedule: str) -> type[Method]:
    """Return a method under a schedule. One that has a single schedule has that, whichever is asked for."""
    return STEP_MATCHED_VARIANTS.get(name, METHODS[name]) if schedule == STEP_MATCHED else METHODS[name]
