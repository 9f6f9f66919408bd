"""Where an original model comes from."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from explorer.identity import ENGINE_VERSION, digest
from explorer.spec.fields import Digest, Forget, Frozen, Offered, Seed, Traits
from explorer.spec.forget import ForgetSet
from explorer.spec.image_settings import ImageInputs
from explorer.spec.recipes import Recipe, recipe_for


class ModelSource(Frozen):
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


class Origin(ImageInputs, ModelSource):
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
