"""What a base, a run and a comparison are: frozen, validated, and hashed into ids."""

import hashlib
import json
import math
import re
from dataclasses import asdict
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from explorer.errors import unknown
from explorer.spec import catalog
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import Recipe, recipe_for

ENGINE_VERSION = 1  # raise it when the same spec would give other numbers
MAX_EPOCHS = 200
MAX_STEPS = 200_000
MAX_SEEDS = 100


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def _on_offer(value: str, info: ValidationInfo) -> str:
    field = str(info.field_name)
    if value in catalog.CHOICES[field] or (field == "model" and re.fullmatch(r"timm:\w[\w.-]{0,99}", value)):
        return value
    raise unknown(field, value, [*catalog.CHOICES[field], *(["timm:NAME"] if field == "model" else [])])


Offered = Annotated[str, AfterValidator(_on_offer)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-z]{1,64}$")]
Percent = Annotated[float, Field(ge=0, le=100)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Origin(Frozen):
    """Where a base model comes from."""

    dataset: str = Field("digits", description="The images to learn and then forget.")
    revision: Digest = Field("published", description="Which copy of the data set.")
    model: Offered = Field("cnn", description="The classifier.")
    recipe: Offered = Field("quick", description="How the base model is fine-tuned: input size, data and epochs.")
    base_seed: Seed = Field(0, description="Seeds the base model's training and its scores.")
    weights: Digest | None = Field(None, description="Your own trained weights, used instead of fine-tuning.")

    @property
    def training(self) -> Recipe:
        return recipe_for(self.dataset, self.model, self.recipe)


class BaseSpec(Origin):
    without_class: int | None = None  # set for the retrained model that an audit compares with

    @property
    def without(self) -> ForgetSet | None:
        return None if self.without_class is None else ForgetSet(self.without_class)

    @property
    def id(self) -> str:
        return digest(self.model_dump(), asdict(self.training), ENGINE_VERSION)


class Settings(Origin):
    """What the runs of one comparison share. A field's description is its help everywhere."""

    forget_class: int = Field(ge=0, description="The class to forget.")
    proxy: Offered | None = Field("mc-dropout", description="The score that sorts the forget samples.")
    scores: Digest | None = Field(None, description="Your own ordering: a CSV file of sample and score.")
    batch_size: int = Field(ge=1, le=1_000_000, description="Forget samples in each ascent step.")
    lr: float = Field(ge=0, le=1e30, description="The size of an ascent step. At 0 no weight changes.")
    epochs: int = Field(ge=1, le=MAX_EPOCHS, description="Passes over the forget set, each in the same order.")
    optimizer: Offered = Field("sgd-momentum", description="How a gradient becomes a step.")
    batchnorm: Offered = Field("update", description="Whether BatchNorm's running statistics move during ascent.")
    bn_momentum: float = Field(0.1, gt=0, le=1, description="The newest batch's share in the running statistics.")
    dropout: float = Field(0.5, ge=0, lt=1, description="The dropout rate before the head, in scoring and ascent.")
    passes: int = Field(30, ge=1, le=1000, description="Dropout passes behind each MC-dropout score.")
    ascent_dropout: bool = Field(True, description="Keep dropout on during ascent.")
    precision: Offered = Field("float32", description="The arithmetic of the passes. Weights stay float32.")
    eval_points: int = Field(ge=1, le=200, description="Evaluations in each epoch. They never change the result.")
    stop_forget: Percent | None = Field(None, description="Stop once forget-train accuracy is down to this.")
    stop_retain: Percent | None = Field(None, description="Stop once retain-train accuracy falls below this.")

    @field_validator("lr", "dropout")
    @classmethod
    def _no_negative_zero(cls, value: float) -> float:
        return abs(value)

    @property
    def forget_set(self) -> ForgetSet:
        return ForgetSet(self.forget_class)

    @property
    def base(self) -> BaseSpec:
        return BaseSpec(**self.model_dump(include=set(Origin.model_fields)))

    @property
    def retrained(self) -> BaseSpec:
        """The same recipe, trained without the forget class."""
        return self.base.model_copy(update={"without_class": self.forget_class, "weights": None})

    def shared(self) -> dict[str, Any]:
        return self.model_dump(include=set(Settings.model_fields))

    def steps(self, forget_size: int) -> int:
        return self.epochs * math.ceil(forget_size / self.batch_size)

    def but(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump() | changes)


class RunSpec(Settings):
    order: Offered
    seed: Seed

    @property
    def id(self) -> str:
        return digest(self.base.id, self.model_dump())

    def comparison(self) -> "Comparison":
        """The comparison that consists of this run alone."""
        shared: dict[str, Any] = self.shared() | {"proxy": self.proxy or "mc-dropout"}
        return Comparison(**shared, order=(self.order,), seeds=(self.seed,))


class Comparison(Settings):
    order: tuple[Offered, ...] = Field(tuple(catalog.ORDERS), min_length=1, description="The orderings to compare.")
    seeds: tuple[Seed, ...] = Field(
        (0,), min_length=1, max_length=MAX_SEEDS, description="Each seed draws its own shuffle and dropout masks."
    )

    @field_validator("order", "seeds")
    @classmethod
    def _once_each(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))

    def runs(self) -> list[RunSpec]:
        """One run for each seed and order. Settings that cannot matter to a run are reset, so that it has one id."""
        runs = []
        for seed in self.seeds:
            for order in self.order:
                shared = self.shared()
                if order == "random":
                    shared.update(proxy=None, scores=None)
                if shared["proxy"] != "mc-dropout":
                    del shared["passes"]
                if self.batchnorm == "frozen":
                    del shared["bn_momentum"]
                runs.append(RunSpec(**shared, order=order, seed=seed))
        return runs
