"""The settings of every task, by what they decide.

A setting is one field. Its option, sweep key, link, picker, column and API argument follow from it, with its
description as their help. A new field's default must mean what runs did before it: see `explorer.identity`.
"""

from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from explorer.pieces.method import STEP_MATCHED, method_class
from explorer.pieces.task_kinds import IMAGES
from explorer.spec import catalog
from explorer.spec.fields import (
    MAX_EPOCHS,
    OF_THE_METHOD,
    OF_THE_ORIGINAL,
    Digest,
    Forget,
    Frozen,
    Offered,
    Percent,
    Seed,
    Traits,
)

_RATE_FOLLOWS = (*OF_THE_ORIGINAL, *OF_THE_METHOD, "optimizer", "batchnorm", "forget", "lr_param")


class ForgetSettings(Frozen):
    forget_class: Annotated[int, Traits(distance=10, follows=("dataset",))] = Field(
        ge=0, description="The class to forget: its name, or index:N to count from 0."
    )
    forget: Annotated[Forget | None, Traits("Forget set", 10, follows=("dataset",))] = Field(
        default=None,
        description="What to forget: cat, cat+dog, cat then dog, 10%, cat:20%, hardest:4% or @ids.csv. Of text, also "
        "forget01, forget05 or forget10.",
    )
    forget_seed: Annotated[Seed, Traits(distance=10)] = Field(
        default=0, description="Draws the samples of a random share, such as 10%."
    )


class ScoreSettings(Frozen):
    proxy: Annotated[Offered | None, Traits(scored_only=True)] = Field(
        default=IMAGES.usual_proxy, description="The score that sorts the forget samples. For text it is the loss."
    )
    scores: Annotated[
        Digest | None, Traits(scored_only=True, follows=(*OF_THE_ORIGINAL, "forget_class", "forget"), file=True)
    ] = Field(default=None, description="Your own ordering: a CSV file of sample and score.")
    rescore: Annotated[bool, Traits(scored_only=True)] = Field(
        default=False, description="Score and sort the samples again before each epoch."
    )


class StepSettings(Frozen):
    batch_size: Annotated[int, Traits(distance=1, budget=True, follows=("dataset", *OF_THE_METHOD))] = Field(
        ge=1, le=1_000_000, description="Forget samples in each ascent step."
    )
    lr: Annotated[float, Traits("Learning rate", 1, budget=True, follows=_RATE_FOLLOWS)] = Field(
        ge=0,
        le=1e30,
        description="The size of a step; at 0 no weight changes. auto: the one at which Random forgets half, for every "
        "order. tuned: the one at which the method ends nearest to retraining.",
    )
    epochs: Annotated[int, Traits(distance=1, budget=True, follows=("dataset", *OF_THE_METHOD))] = Field(
        ge=1, le=MAX_EPOCHS, description="Passes over the forget set."
    )
    optimizer: Annotated[Offered, Traits(distance=30, budget=True, follows=OF_THE_METHOD)] = Field(
        default="sgd-momentum", description="How a gradient becomes a step."
    )
    clip_norm: Annotated[float | None, Traits("Gradient clipping", budget=True)] = Field(
        default=None, gt=0, description="Shorten each batch's gradient to at most this length."
    )
    precision: Annotated[Offered, Traits(distance=0)] = Field(
        default="float32", description="The arithmetic of the passes. Weights stay float32."
    )
    eval_points: Annotated[int, Traits("Evaluations an epoch", 0, follows=(*OF_THE_ORIGINAL, *OF_THE_METHOD))] = Field(
        ge=1, le=200, description="Evaluations in each epoch. They never change the result."
    )
    stop_forget: Annotated[Percent | None, Traits("Forget target", budget=True, percent=True)] = Field(
        default=None, description="Stop once the forget set is down to this percentage."
    )
    stop_retain: Annotated[Percent | None, Traits("Retain floor", budget=True, percent=True)] = Field(
        default=None, description="Stop once retain training samples fall below this percentage."
    )


class MethodSettings(Frozen):
    method: Annotated[Offered, Traits(distance=100)] = Field(default=catalog.ASCENT, description="How to unlearn.")
    schedule: Annotated[Offered, Traits(distance=50, follows=("method",))] = Field(
        default=STEP_MATCHED, description="How a method goes through the data. By default, as it was published."
    )
    retain_weight: Annotated[float, Traits(follows=OF_THE_METHOD)] = Field(
        default=0.5, ge=0, le=1, description="The retain batch's share of the loss, in NegGrad+ or when step-matched."
    )
    param: Annotated[str | None, Traits("Method's parameters", follows=("dataset", *OF_THE_METHOD, "forget"))] = Field(
        default=None, description="A parameter of the method's own, as NAME=VALUE. It may be given several times."
    )
    lr_param: Annotated[str | None, Traits("Parameter that takes the learning rate", follows=OF_THE_METHOD)] = Field(
        default=None,
        pattern=r"^\w{1,100}$",
        description="The parameter of your own method that gets the learning rate, and so can be matched and tuned. "
        "Raising it must forget more. By default it is the one called lr.",
    )
    repair_epochs: Annotated[int, Traits(distance=30, budget=True)] = Field(
        default=0, ge=0, le=MAX_EPOCHS, description="Epochs of descent on the retain set, after the method."
    )
    repair_lr: Annotated[
        float, Traits("Repair's learning rate", follows=(*OF_THE_ORIGINAL, "optimizer", "repair_epochs"))
    ] = Field(
        default=0.0,
        ge=0,
        le=1e30,
        description="Their learning rate. If it is not given, it follows from the recipe's.",
    )
    hold_out_retain: Annotated[
        bool, Traits("Reported retain samples held out", follows=(*OF_THE_METHOD, "repair_epochs"))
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
