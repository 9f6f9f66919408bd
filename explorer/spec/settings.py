"""What a base, a run and a comparison are: frozen, validated, and hashed into ids.

A setting is one field. Its option, sweep key, link, picker, column and API argument follow from it, with its
description as their help. A new field's default must mean what runs did before it: see `identity`.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from explorer.errors import UserError, unknown
from explorer.identity import ENGINE_VERSION, digest
from explorer.pieces import method_parameters
from explorer.pieces.method import STEP_MATCHED, Method, method_class
from explorer.pieces.order import ORDERS, PAPER, RANDOM
from explorer.pieces.phases import Epoch, repair_phases
from explorer.pieces.proxy import PROXIES, USUAL_PROXY
from explorer.pieces.registry import NOTEBOOK
from explorer.spec import catalog
from explorer.spec.forget import PATTERN, ForgetSet
from explorer.spec.recipes import Recipe, recipe_for, sample_sizes
from explorer.user_files import user_code
from explorer.user_files.user_code import KEPT_CODE, KeptCode, is_registered_name

MAX_EPOCHS = 200
MAX_STEPS = 200_000
MAX_SEEDS = 100
MAX_BASES = 20
MAX_ORDER_ROUNDS = 200
OTHER_FORMS = {"model": ("timm:NAME", "FILE.py:NAME", "MODULE:NAME"), "method": ("FILE.py:NAME",)}
PER_CHANNEL = ("mean", "std")
PREPROCESSING_OPTIONS = ("input_size", *PER_CHANNEL, "model_output")
AUTO = "auto"  # as a rate: the one at which Random ends with the forget set's usual target
TUNED = "tuned"  # as a rate: the one at which the method ends nearest to a retrained model
TUNING_TRIALS, TUNING_SEED = 8, 2**32 - 1
SEARCH_FIELDS = {"match_forget", "auto_lr", "tuned", "order_rounds"}  # of a comparison: how its runs are found


@dataclass(frozen=True)
class Traits:
    """How the pages treat a setting. Most need none."""

    label: str | None = None  # if not its name
    distance: int = 3  # how much a difference counts when the nearest shipped run is wanted; 1 counts its ratio
    budget: bool = False  # runs that differ in it did not get the same ascent
    scored_only: bool = False  # it cannot matter to an order that ignores the scores
    follows: tuple[str, ...] = ()  # its picker goes back to the default when one of these changes
    percent: bool = False  # it may be typed with its sign
    file: bool = False  # people give a path, and the spec holds a digest


def _on_offer(value: str, info: ValidationInfo) -> str:
    field = str(info.field_name)
    if value in catalog.CHOICES[field] or (field == "model" and re.fullmatch(r"timm:\w[\w.-]{0,99}", value)):
        return value
    if field in ("model", "method", "order") and re.fullmatch(NOTEBOOK + r"[\w-]{1,80}", value):
        return value
    if field in KEPT_CODE and is_registered_name(value):
        return value
    if field in KEPT_CODE and user_code.names_code(value):
        how = KEPT_CODE[field].command
        raise UserError(f"A page or a link never loads code. Register a {field} in a terminal first, with: {how}")
    raise unknown(field, value, [*catalog.CHOICES[field], *OTHER_FORMS.get(field, ())])


def channels(text: str | None) -> tuple[float, ...]:
    return tuple(map(float, text.split(","))) if text else ()


def _per_channel(text: str, info: ValidationInfo) -> str:
    with suppress(ValueError):
        values = channels(text)
        if len(values) in (1, 3) and all(0 <= each <= 1 and (each or info.field_name == "mean") for each in values):
            return ",".join(map(repr, (values * 3)[:3]))
    raise UserError(
        f"Invalid {info.field_name} '{text[:40]}': give one number, or three for red, green and blue, for pixels that "
        "go from 0 to 1. Divide figures such as 123.7 by 255."
    )


Offered = Annotated[str, AfterValidator(_on_offer)]
Channels = Annotated[str, AfterValidator(_per_channel)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-z]{1,64}$")]
Percent = Annotated[float, Field(ge=0, le=100)]
Forget = Annotated[str, Field(pattern=PATTERN)]
_BASE = ("dataset", "model", "recipe")
_METHOD = ("method", "schedule")
_RATE_FOLLOWS = (*_BASE, *_METHOD, "optimizer", "batchnorm", "forget")


class DataSizes(NamedTuple):
    requests: Sequence[int]  # the forget samples of each
    retain: int  # the retain samples that a method may train on


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Origin(Frozen):
    """Where a base model comes from."""

    dataset: Annotated[str, Traits("Dataset", 1000)] = Field(
        default="digits", description="The images to learn and then forget."
    )
    revision: Annotated[Digest, Traits(distance=0)] = Field(default="published", description="Which copy of the data.")
    model: Annotated[Offered, Traits(distance=300)] = Field(default="cnn", description="The classifier.")
    recipe: Annotated[Offered, Traits(distance=5, follows=("dataset",))] = Field(
        default="quick", description="How the original model is trained. For your own images it is adaptive."
    )
    base_seed: Annotated[Seed, Traits(distance=0)] = Field(
        default=0,
        description="Seeds the original model's training and its scores. A list repeats all on several of them.",
    )
    weights: Annotated[Digest | None, Traits(follows=("dataset", "model"), file=True)] = Field(
        default=None, description="Your own trained weights, used instead of fine-tuning."
    )
    weights_key: Annotated[str | None, Traits(follows=("dataset", "model"))] = Field(
        default=None, max_length=200, description="Which state dict to use, where the weights file holds several."
    )
    input_size: Annotated[int | None, Traits(follows=("model",))] = Field(
        default=None, ge=4, le=1024, description="The side of the model's input in pixels, if not the recipe's."
    )
    mean: Annotated[Channels | None, Traits("Input mean", follows=("model",))] = Field(
        default=None, description="Taken from pixels of 0 to 1, if not the model's usual: one number or three."
    )
    std: Annotated[Channels | None, Traits("Input deviation", follows=("model",))] = Field(
        default=None, description="What they are then divided by: one number or three."
    )
    model_output: Annotated[str | None, Traits("Model's output", follows=("model",))] = Field(
        default=None,
        max_length=100,
        coerce_numbers_to_str=True,
        description="The key or position of the logits, where your model returns several outputs that could be them.",
    )

    @property
    def training(self) -> Recipe:
        recipe = recipe_for(self.dataset, self.model, self.recipe)
        return replace(recipe, size=self.input_size) if self.input_size else recipe


class OriginalSpec(Origin):
    # Set for the retrained model that an audit compares with, as `forget_class` and `forget` are.
    without_class: int | None = None
    without_set: Forget | None = None
    without_seed: int = 0

    @property
    def without(self) -> ForgetSet | None:
        if self.without_class is None:
            return None
        return ForgetSet.parse(self.without_set, self.without_class, self.without_seed)

    @property
    def id(self) -> str:
        return digest(self, self.training, ENGINE_VERSION)


class Settings(Origin):
    """What the runs of one comparison share."""

    forget_class: Annotated[int, Traits(distance=10, follows=("dataset",))] = Field(
        ge=0, description="The class to forget: its name, or index:N to count from 0."
    )
    proxy: Annotated[Offered | None, Traits(scored_only=True)] = Field(
        default=USUAL_PROXY, description="The score that sorts the forget samples."
    )
    scores: Annotated[
        Digest | None, Traits(scored_only=True, follows=(*_BASE, "forget_class", "forget"), file=True)
    ] = Field(default=None, description="Your own ordering: a CSV file of sample and score.")
    batch_size: Annotated[int, Traits(distance=1, budget=True, follows=("dataset", *_METHOD))] = Field(
        ge=1, le=1_000_000, description="Forget samples in each ascent step."
    )
    lr: Annotated[float, Traits("Learning rate", 1, budget=True, follows=_RATE_FOLLOWS)] = Field(
        ge=0,
        le=1e30,
        description="The size of a step; at 0 no weight changes. auto: where Random forgets half. tuned: where the "
        "method ends nearest to retraining. A published method is tuned by default.",
    )
    epochs: Annotated[int, Traits(distance=1, budget=True, follows=("dataset", *_METHOD))] = Field(
        ge=1, le=MAX_EPOCHS, description="Passes over the forget set."
    )
    optimizer: Annotated[Offered, Traits(distance=30, budget=True, follows=_METHOD)] = Field(
        default="sgd-momentum", description="How a gradient becomes a step."
    )
    batchnorm: Annotated[Offered, Traits("BatchNorm", 30, follows=("model", *_METHOD))] = Field(
        default="update", description="Whether BatchNorm's running statistics move during ascent."
    )
    bn_momentum: Annotated[float, Traits("BatchNorm momentum")] = Field(
        default=0.1, gt=0, le=1, description="The newest batch's share in the running statistics."
    )
    dropout: float = Field(
        default=0.5, ge=0, lt=1, description="The dropout rate before the head, in scoring and ascent."
    )
    passes: Annotated[int, Traits(scored_only=True)] = Field(
        default=30, ge=1, le=1000, description="Dropout passes behind each MC-dropout score."
    )
    ascent_dropout: Annotated[bool, Traits("Dropout during ascent", follows=_METHOD)] = Field(
        default=True,
        description="Keep dropout on during ascent. By default it is off for published methods, for SCRUB "
        "and for your own weights.",
    )
    precision: Annotated[Offered, Traits(distance=0)] = Field(
        default="float32", description="The arithmetic of the passes. Weights stay float32."
    )
    eval_points: Annotated[int, Traits("Evaluations an epoch", 0, follows=(*_BASE, *_METHOD))] = Field(
        ge=1, le=200, description="Evaluations in each epoch. They never change the result."
    )
    stop_forget: Annotated[Percent | None, Traits("Forget target", budget=True, percent=True)] = Field(
        default=None, description="Stop once forget-train accuracy is down to this percentage."
    )
    stop_retain: Annotated[Percent | None, Traits("Retain floor", budget=True, percent=True)] = Field(
        default=None, description="Stop once retain-train accuracy falls below this percentage."
    )
    rescore: Annotated[bool, Traits(scored_only=True)] = Field(
        default=False, description="Score and sort the samples again before each epoch."
    )
    clip_norm: Annotated[float | None, Traits("Gradient clipping", budget=True)] = Field(
        default=None, gt=0, description="Shorten each batch's gradient to at most this length."
    )
    method: Annotated[Offered, Traits(distance=100)] = Field(default=catalog.ASCENT, description="How to unlearn.")
    schedule: Annotated[Offered, Traits(distance=50, follows=("method",))] = Field(
        default=STEP_MATCHED, description="How a method goes through the data. By default, as it was published."
    )
    retain_weight: Annotated[float, Traits(follows=_METHOD)] = Field(
        default=0.5, ge=0, le=1, description="The retain batch's share of the loss, in NegGrad+ or when step-matched."
    )
    shared_pass: Annotated[bool, Traits("Forget and retain in one pass")] = Field(
        default=True, description="While BatchNorm updates: take its statistics of both batches together, not in turn."
    )
    forget: Annotated[Forget | None, Traits("Forget set", 10, follows=("dataset",))] = Field(
        default=None, description="What to forget: cat, cat+dog, cat then dog, 10%, cat:20%, hardest:4% or @ids.csv."
    )
    forget_seed: Annotated[Seed, Traits(distance=10)] = Field(
        default=0, description="Draws the samples of a random share, such as 10%."
    )
    param: Annotated[str | None, Traits("Method's parameters", follows=("dataset", *_METHOD, "forget"))] = Field(
        default=None, description="A parameter of the method's own, as NAME=VALUE. It may be given several times."
    )
    repair_epochs: Annotated[int, Traits(distance=30, budget=True)] = Field(
        default=0, ge=0, le=MAX_EPOCHS, description="Epochs of descent on the retain set, after the method."
    )
    repair_lr: Annotated[float, Traits("Repair's learning rate", follows=(*_BASE, "optimizer", "repair_epochs"))] = (
        Field(
            default=0.0,
            ge=0,
            le=1e30,
            description="Their learning rate. If it is not given, it follows from the recipe's.",
        )
    )

    hold_out_retain: Annotated[
        bool, Traits("Reported retain samples held out", follows=(*_METHOD, "repair_epochs"))
    ] = Field(
        default=True,
        description="Train on no retain sample whose accuracy is reported. By default only step-matched methods do "
        "so. The others get the whole retain set, as retraining does.",
    )

    @field_validator("param", mode="before")
    @classmethod
    def _parameters_of_the_method(cls, given: object, info: ValidationInfo) -> str | None:
        if given is None or not {"method", "schedule"} <= info.data.keys():
            return None
        return method_class(info.data["method"], info.data["schedule"]).spelt_parameters(given)

    @field_validator("lr", "dropout", "retain_weight", "repair_lr")
    @classmethod
    def _no_negative_zero(cls, value: float) -> float:
        return abs(value)

    @property
    def forget_set(self) -> ForgetSet:
        return ForgetSet.parse(self.forget, self.forget_class, self.forget_seed)

    @property
    def parameters(self) -> dict[str, str]:
        return method_parameters.split(self.param)

    @property
    def method_class(self) -> type[Method]:
        return method_class(self.method, self.schedule)

    @property
    def configured_method(self) -> Method:
        return self.method_class.model_validate(self.parameters)

    @property
    def method_name(self) -> str:
        """The method as `catalog.label` takes it, marked if it is a step-matched variant."""
        return catalog.method_name(self.method, self.schedule)

    @property
    def user_code(self) -> list[tuple[KeptCode, str]]:
        """Where each piece of a user's own source is kept, and its name."""
        return [(kept, name) for field, kept in KEPT_CODE.items() if is_registered_name(name := getattr(self, field))]

    def for_sharing(self) -> Self:
        shared = self.configured_method.parameters_to_share(self)
        return self if shared == self.param else self.replace(param=shared)

    @property
    def plan(self) -> list[Epoch]:
        """The epochs of one request: the method's, and then those of any repair."""
        phases = [*self.configured_method.phases(self), *repair_phases(self.repair_epochs, self.repair_lr)]
        return [epoch for phase in phases for epoch in phase.plan(self.epochs)]

    @property
    def trains_on_retain(self) -> bool:
        return any(epoch.uses_retain for epoch in self.plan)

    @property
    def uses_retain_samples(self) -> bool:
        """Whether every run needs retain samples other than those on which its accuracy is reported."""
        return self.trains_on_retain

    @property
    def trains_on_forget(self) -> bool:
        return any(epoch.uses_forget for epoch in self.plan)

    @property
    def ignores_order(self) -> bool:
        """Whether no order can change the method. Step-matched fine-tuning, the control, is run in each."""
        return self.schedule != STEP_MATCHED and not self.trains_on_forget

    @property
    def changes_at_rate_zero(self) -> bool:
        """Whether the weights change by other means than steps at the run's learning rate."""
        return self.repair_lr > 0 or not all(epoch.passes for epoch in self.plan)

    @property
    def base(self) -> OriginalSpec:
        return OriginalSpec(**self.model_dump(include=set(Origin.model_fields)))

    @property
    def retrained(self) -> OriginalSpec:
        """The same recipe, trained without the forget set. The hardest samples take `retrained_without`."""
        without = {
            "without_class": self.forget_class,
            "without_set": self.forget and self.forget_set.merged.text,
            "without_seed": self.forget_set.seed,
        }
        return self.base.model_copy(update=without | {"weights": None, "weights_key": None})

    def retrained_without(self, rows: Sequence[int]) -> OriginalSpec:
        """Return the same recipe, trained without some listed rows."""
        return self.replace(forget=f"@{digest(list(rows))}").retrained

    def shared(self) -> dict[str, Any]:
        return self.model_dump(include=set(Settings.model_fields))

    def epoch_steps(self, sizes: DataSizes) -> list[int]:
        """Return the steps of each epoch. Every request gets all the epochs."""
        return [epoch.steps(self.batch_size, size, sizes.retain) for size in sizes.requests for epoch in self.plan]

    def samples_stepped_on(self, sizes: DataSizes) -> int:
        return sum(epoch.samples(size, sizes.retain) for size in sizes.requests for epoch in self.plan)

    def data_sizes(self, class_sizes: Sequence[int], forget_set: ForgetSet | None = None) -> DataSizes:
        requests = (forget_set or self.forget_set).sizes(class_sizes)
        retain = sum(class_sizes) - sum(requests)
        reported = min(sample_sizes(self.model).retain_train, retain // 2)
        return DataSizes(requests, retain - reported if self.hold_out_retain else retain)

    def for_export(self, classes: Sequence[str]) -> dict[str, Any]:
        """Return the settings as results give them: the forget set by name, and a class only if it is one."""
        named: dict[str, Any] = {
            "forget": self.forget_set.name(classes),
            "forget_class": None if self.forget else self.forget_class,
        }
        named |= self.configured_method.exported_settings()
        return self.model_dump() | named | {name: list(channels(getattr(self, name))) or None for name in PER_CHANNEL}

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump() | changes)


class RunSpec(Settings):
    order: Offered
    seed: Seed
    found_order: Digest | None = None  # of a computed order: the digest of the permutation that was found

    @property
    def id(self) -> str:
        return digest(self.base.id, self)

    @property
    def seeded(self) -> bool:
        """Whether another seed can give another run: by its order, dropout, retain batches or wrong labels."""
        masked = self.ascent_dropout and self.dropout > 0
        return ORDERS[self.order].seeded or masked or self.trains_on_retain or self.method_class.seeded

    def comparison(self) -> "Comparison":
        """Return the comparison that consists of this run alone."""
        shared: dict[str, Any] = self.shared() | {"proxy": self.proxy or USUAL_PROXY}
        return Comparison(**shared, order=(self.order,), seeds=(self.seed,), found_order=self.found_order)


class Comparison(Settings):
    order: tuple[Offered, ...] = Field(default=PAPER, min_length=1, description="The orderings to compare.")
    seeds: tuple[Seed, ...] = Field(
        default=(0,),
        min_length=1,
        max_length=MAX_SEEDS,
        description="Each seed draws its own shuffle and dropout masks.",
    )

    # How the rate and a computed order are found. The runs that come of it know nothing of these four.
    match_forget: Annotated[Percent | None, Traits("Equal forgetting", percent=True)] = Field(
        default=None,
        description="Give each order and seed its own learning rate, which leaves this forget-train accuracy.",
    )
    auto_lr: bool = Field(default=False, description="Asked for as `lr` = auto.")
    tuned: bool = Field(default=False, description="Asked for as `lr` = tuned.")
    order_rounds: int = Field(
        default=8, ge=1, le=MAX_ORDER_ROUNDS, description="Rounds of the search for an optimized or adversarial order."
    )

    found_order: Digest | None = Field(
        default=None, description="Repeats an order that was found, at the given learning rate."
    )
    more_bases: tuple[Seed, ...] = Field(
        default=(), max_length=MAX_BASES - 1, description="The rest of a list of base seeds."
    )

    @field_validator("order", "seeds")
    @classmethod
    def _once_each(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))

    def matched_at(self, target: float) -> Self:
        return self.replace(match_forget=target, auto_lr=False, tuned=False)

    @property
    def lr_as_asked(self) -> float | str:
        return TUNED if self.tuned else AUTO if self.auto_lr else self.lr

    @property
    def param_as_asked(self) -> str | None:
        """The parameters, with any that would be switched on or tuned if they were left out."""
        method = self.method_class
        spelt_out = list(method.usual_parameters(self.dataset, self.forget_set))
        if not self.tuned and self.parameters.keys().isdisjoint(method.tuned_parameters):
            spelt_out += method.tuned_parameters
        return method_parameters.join({name: method.model_fields[name].default for name in spelt_out} | self.parameters)

    def per_base_seed(self) -> list[Self]:
        return [
            self.replace(base_seed=seed, more_bases=()) for seed in dict.fromkeys((self.base_seed, *self.more_bases))
        ]

    @property
    def orders_to_run(self) -> tuple[str, ...]:
        """The orders that were asked for, or one of them if no order can change the method."""
        if not self.ignores_order:
            return self.order
        return (RANDOM,) if RANDOM in self.order else self.order[:1]

    @property
    def computed_orders(self) -> list[str]:
        return [order for order in self.order if ORDERS[order].computed]

    @property
    def uses_retain_samples(self) -> bool:
        return self.trains_on_retain or len(self.computed_orders) == len(self.order)

    def _idle_for(self, order: str) -> list[str]:
        """Return the settings that cannot matter to an order's runs."""
        idle = [] if ORDERS[order].scored else [*SCORED_ONLY]
        if "passes" not in PROXIES[self.proxy or USUAL_PROXY].settings:
            idle.append("passes")
        plan = self.plan
        if len(plan) - self.repair_epochs == 1:
            idle.append("rescore")
        if self.batchnorm == "frozen":
            idle.append("bn_momentum")
        has_two_batches = any(each.batch_count == 2 for epoch in plan for each in epoch.passes)
        if self.batchnorm == "frozen" or self.schedule != STEP_MATCHED or not has_two_batches:
            idle.append("shared_pass")
        if not self.method_class.uses_retain_weight:
            idle.append("retain_weight")
        if not self.trains_on_retain:
            idle.append("hold_out_retain")
        return idle

    @property
    def idle_settings(self) -> set[str]:
        """The settings that cannot matter to any of its runs."""
        takes_steps = self.method_class.uses_lr or self.repair_epochs
        is_needed = {
            "order_rounds": self.computed_orders,
            "forget_seed": self.forget_set.is_random,
            "repair_lr": self.repair_epochs,
            "weights_key": self.weights,
            "model_output": is_registered_name(self.model),
            "clip_norm": takes_steps,
            "ascent_dropout": takes_steps,
        }
        for_every_order = set.intersection(*({*self._idle_for(order)} for order in self.orders_to_run))
        return for_every_order | {name for name, needed in is_needed.items() if not needed}

    def _shared_with(self, order: str) -> dict[str, Any]:
        """Return the settings that an order's runs share. Idle ones are reset, so that a run has one id."""
        idle = self._idle_for(order)
        shared = {name: value for name, value in self.shared().items() if name not in idle}
        return {"proxy": None, "found_order": self.found_order if ORDERS[order].computed else None} | shared

    def runs(self) -> list[RunSpec]:
        """Return the runs: one for each seed and order, on the first base.

        Where the rate is searched for, `lr` is a placeholder.
        """
        shared = {order: self._shared_with(order) for order in self.orders_to_run}
        return [RunSpec(**shared[order], order=order, seed=seed) for seed in self.seeds for order in shared]

    def searches(self) -> list["RateSearch"]:
        """Return the search for each of `runs`, in their order, or none if the rate is given."""
        if self.match_forget is not None:
            return [
                RateSearch(run, self.match_forget, rounds=self.order_rounds if ORDERS[run.order].computed else None)
                for run in self.runs()
            ]
        if self.tuned:
            (random,) = self.replace(order=[RANDOM], seeds=[TUNING_SEED]).runs()
            return [RateSearch(random, 0, tuning=True)] * len(self.runs())
        if self.auto_lr:
            (random,) = self.replace(order=[RANDOM], seeds=[0]).runs()
            return [RateSearch(random, self.forget_set.default_target, auto=True)] * len(self.runs())
        return []

    def key_of(self, run: RunSpec) -> tuple[object, ...]:
        """Return what tells one of `runs` from all other runs, before its rate is known."""
        return run.id, self.match_forget, self.auto_lr, self.tuned, ORDERS[run.order].computed and self.order_rounds

    def distinct_searches(self) -> list["RateSearch"]:
        return list({search.id: search for search in self.searches()}.values())


@dataclass(frozen=True)
class RateSearch:
    """A search for the rate at which a run ends with `target` forget-train accuracy.

    Ids share a prefix where trials help.
    """

    run: RunSpec
    target: float
    auto: bool = False  # for `lr` = auto, which aims lower on a weak model, and must forget something
    rounds: int | None = None  # for a computed order, which is searched for along with its rate
    tuning: bool = False  # for `lr` = tuned, whose target is not this one, but a retrained model

    @property
    def _any_rate(self) -> RunSpec:
        return self.run.replace(lr=0, eval_points=1, found_order=None)

    @property
    def _any_order(self) -> RunSpec:
        return self._any_rate.replace(order=RANDOM, **{name: DEFAULTS[name] for name in SCORED_ONLY})

    @property
    def group(self) -> str:
        """The id prefix of the searches that differ from this one only in order, proxy, seed and target."""
        return f"search-{self._any_order.replace(seed=0).id}-"

    @property
    def family(self) -> str:
        """The id prefix of the searches that have the very same trials.

        They differ only in their target or, where no forget sample is stepped on, in their order.
        """
        alike = self._any_rate if self.run.trains_on_forget else self._any_order
        return f"{self.group}{alike.id}-"

    @property
    def guide(self) -> "RateSearch | None":
        """The one other search that this one learns from: that of Random with seed 0, for the same target."""
        (random,) = self.run.comparison().replace(order=[RANDOM], seeds=[0]).runs()
        guide = replace(self, run=random)
        return None if guide.id == self.id else guide

    @property
    def id(self) -> str:
        aim = digest(self.target, self.rounds) if self.rounds else digest(self.target)
        return f"{self.family}{TUNED if self.tuning else AUTO if self.auto else aim}"


def field_traits(name: str) -> Traits:
    notes = Comparison.model_fields[name].metadata if name in Comparison.model_fields else []
    return next((note for note in notes if isinstance(note, Traits)), Traits())


def title(name: str) -> str:
    """Return how a setting, or a column beside the settings, is named on a page."""
    return field_traits(name).label or {"base": "Original weights"}.get(name) or name.replace("_", " ").capitalize()


SCORED_ONLY = [name for name in Settings.model_fields if field_traits(name).scored_only]
DEFAULTS = {name: field.default for name, field in Settings.model_fields.items() if not field.is_required()}
