"""The settings that only image classification has."""

from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from explorer.errors import UserError
from explorer.spec.fields import OF_THE_METHOD, Frozen, Offered, Traits

PER_CHANNEL = ("mean", "std")
PREPROCESSING_OPTIONS = ("input_size", *PER_CHANNEL, "model_output")


def channels(text: str | None) -> tuple[float, ...]:
    return tuple(map(float, text.split(","))) if text else ()


def _per_channel(text: str, info: ValidationInfo) -> str:
    with suppress(ValueError):
        values = channels(text)
        if len(values) in (1, 3) and all(0 <= value <= 1 and (value or info.field_name == "mean") for value in values):
            return ",".join(map(repr, (values * 3)[:3]))
    raise UserError(
        f"Invalid {info.field_name} '{text[:40]}': give one number, or three for red, green and blue, for pixels that "
        "go from 0 to 1. Divide figures such as 123.7 by 255."
    )


Channels = Annotated[str, AfterValidator(_per_channel)]


class ImageInputs(Frozen):
    """How a classifier is fed and read."""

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


class ClassifierSettings(Frozen):
    """BatchNorm, and the dropout before the head."""

    batchnorm: Annotated[Offered, Traits("BatchNorm", 30, follows=("model", *OF_THE_METHOD))] = Field(
        default="update", description="Whether BatchNorm's running statistics move during ascent."
    )
    bn_momentum: Annotated[float, Traits("BatchNorm momentum")] = Field(
        default=0.1, gt=0, le=1, description="The newest batch's share in the running statistics."
    )
    shared_pass: Annotated[bool, Traits("Forget and retain in one pass")] = Field(
        default=True, description="While BatchNorm updates: take its statistics of both batches together, not in turn."
    )
    dropout: float = Field(
        default=0.5, ge=0, lt=1, description="The dropout rate before the head, in scoring and ascent."
    )
    passes: Annotated[int, Traits(scored_only=True)] = Field(
        default=30, ge=1, le=1000, description="Dropout passes behind each MC-dropout score."
    )
    ascent_dropout: Annotated[bool, Traits("Dropout during ascent", follows=OF_THE_METHOD)] = Field(
        default=True,
        description="Keep dropout on during ascent. By default it is off for published methods, for SCRUB "
        "and for your own weights.",
    )
