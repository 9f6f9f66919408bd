"""What a method is: its own typed parameters, and a list of phases."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict

from explorer import number_parser
from explorer.errors import UserError, unknown
from explorer.pieces import method_parameters, signatures
from explorer.pieces.engine_types import ForgetSet, Settings
from explorer.pieces.phases import Call, Loss, Pass, Phase, Train, cross_entropy, negative_cross_entropy
from explorer.pieces.registry import Registry, short_name
from explorer.pieces.task_kinds import TASKS, TaskKind
from explorer.user_files.user_code import Signature, is_registered_name, user_methods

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
    tasks: ClassVar[tuple[TaskKind, ...]] = TASKS  # that it suits
    schedule: ClassVar[str] = STEP_MATCHED
    usual_settings: ClassVar[Mapping[str, object]] = {}  # where its defaults differ from those of ascent
    uses_lr: ClassVar[bool] = True  # whether it steps with the run's optimizer, learning rate and epochs
    tuned_parameters: ClassVar[tuple[str, ...]] = ()  # those that `at_strength` sets, if it has no learning rate
    uses_retain_weight: ClassVar[bool] = False
    seeded: ClassVar[bool] = False  # whether its own losses draw anything from the run's seed
    plans_its_steps: ClassVar[bool] = True  # whether its phases tell beforehand how many steps it takes

    @classmethod
    def spelt_parameters(cls, given: object) -> str | None:
        """Check parameters that are given as text or as a mapping, and return their one spelling."""
        values = {name: number_parser.number(text) for name, text in method_parameters.as_texts(given).items()}
        checked = method_parameters.validate(cls.name, cls, values)
        # A parameter that is tuned unless it is given must be kept even at its default.
        kept = checked.model_dump(exclude_defaults=True).keys() | (values.keys() & cls.tuned_parameters)
        return method_parameters.join(checked.model_dump(include=kept))

    @classmethod
    def checked_settings(cls, draft: Settings, asks_for_a_rate: bool) -> dict[str, Any]:
        """Make any check that needs the method's code, which a stored run can do without. Returns what it settles."""
        if draft.lr_param:
            raise UserError(
                f"Only a method of your own takes the learning rate by a parameter, and {cls.label} is none."
            )
        return {}

    @classmethod
    def usual_rate(cls, settings: Settings) -> float:
        """Return the learning rate that its authors use, or 0."""
        return float(str(settings.usual_settings.get("lr", 0)))

    @classmethod
    def parameter_help(cls) -> list[str]:
        return [f"{name}={field.default}: {field.description}" for name, field in cls.model_fields.items()]

    def exported_settings(self) -> dict[str, Any]:
        return {"param": self.model_dump() or None}

    def parameters_to_share(self, settings: Settings) -> str | None:
        """Return the parameters that a report or a bundle may hold."""
        return settings.param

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
    function: ClassVar[Any] = None

    def phases(self, settings: Settings) -> list[Phase]:
        # Without its function, as in a stored run, these phases only describe what was done.
        return [step_matched(type(self).function or negative_cross_entropy, cross_entropy, settings)]


class UserFunction(Method):
    """A whole method of a user's: a function that was given to the API, or else the kept source of one."""

    model_config = ConfigDict(extra="allow")
    help = "A method of your own."
    usual_settings = {"batch_size": 32}
    uses_lr, seeded, plans_its_steps = False, True, False
    function: ClassVar[Any] = None

    @classmethod
    def signature(cls) -> Signature:
        known = signatures.signature_of(cls.function) if cls.function else user_methods.load(cls.name).signature
        return known or Signature()

    @classmethod
    def spelt_parameters(cls, given: object) -> str | None:
        return method_parameters.join(method_parameters.as_texts(given))

    @classmethod
    def number_parameters(cls) -> list[str]:
        signature = cls.signature()
        with_a_default = [name for name, value in signature.defaults.items() if type(value) in (int, float)]
        return [*signature.required, *with_a_default]

    @classmethod
    def checked_settings(cls, draft: Settings, asks_for_a_rate: bool) -> dict[str, Any]:
        """Defaults stay in the code, since they may be paths or keys."""
        texts, lr_param = draft.parameters, draft.lr_param
        if not lr_param and asks_for_a_rate and "lr" in cls.number_parameters() and "lr" not in texts:
            lr_param = "lr"
        if lr_param and lr_param not in cls.number_parameters():
            raise unknown(f"number among the parameters of {cls.label},", lr_param, cls.number_parameters())
        if lr_param in texts:
            raise UserError(f"{lr_param} gets the learning rate, so it cannot be set too. Give its value as --lr.")
        values = signatures.arguments(cls.label, cls.signature(), texts | ({lr_param: "1.0"} if lr_param else {}))
        param = method_parameters.join({name: value for name, value in values.items() if name in texts})
        return {"param": param, "lr_param": lr_param}

    @classmethod
    def usual_rate(cls, settings: Settings) -> float:
        return abs(float(cls.signature().defaults.get(str(settings.lr_param)) or 1e-3))

    @classmethod
    def parameter_help(cls) -> list[str]:
        return [*cls.signature().required, *(f"{name}={value}" for name, value in cls.signature().defaults.items())]

    def exported_settings(self) -> dict[str, Any]:
        return {"param": {name: method_parameters.literal(text) for name, text in self} or None, "schedule": None}

    def parameters_to_share(self, settings: Settings) -> str | None:
        """Leave out the function's defaults, which runs of store format 4 and before have spelt out."""
        if not settings.hold_out_retain:
            return settings.param
        if user_methods.path(self.name).exists():
            defaults = self.signature().defaults
            typed = {name: text for name, text in self if text != str(defaults.get(name, ""))}
        else:  # nothing tells what was typed, so only numbers and truth values go out
            typed = {name: text for name, text in self if not isinstance(method_parameters.literal(text), str)}
        return method_parameters.join(typed)

    def phases(self, settings: Settings) -> list[Phase]:
        rate = {settings.lr_param: repr(settings.lr)} if settings.lr_param else {}
        return [Call(type(self).function, settings.parameters | rate)]


def users_method(name: str, function: Callable[..., object] | None = None) -> type[Method]:
    kind = UserFunction if is_registered_name(name) else UserLoss
    attributes = {"name": name, "label": short_name(name), "function": function and staticmethod(function)}
    return type(kind.__name__, (kind,), attributes | {"__module__": __name__})


METHODS = Registry[type[Method]](cache(users_method))  # as published, where there are two schedules
STEP_MATCHED_VARIANTS: dict[str, type[Method]] = {}
MethodType = TypeVar("MethodType", bound=type[Method])


def register(method: MethodType) -> MethodType:
    """Offer a method in the options, in sweeps and on the pages. A step-matched variant goes first."""
    if method.schedule == PUBLISHED and method.name in METHODS:
        STEP_MATCHED_VARIANTS[method.name] = METHODS[method.name]
    METHODS.add(method)
    return method


def method_class(name: str, schedule: str, methods: Registry[type[Method]] = METHODS) -> type[Method]:
    """Return a method under a schedule. One that has a single schedule has that, whichever is asked for."""
    return STEP_MATCHED_VARIANTS.get(name, methods[name]) if schedule == STEP_MATCHED else methods[name]
