"""Where an original model comes from."""

from typing import Annotated

from pydantic import Field

from explorer.identity import ENGINE_VERSION, digest
from explorer.pieces.task_kinds import TaskKind, task_of_model
from explorer.spec.catalog import AS_IT_IS
from explorer.spec.fields import Digest, Forget, Frozen, Offered, Seed, Traits
from explorer.spec.forget import ForgetSet
from explorer.spec.image_settings import ImageInputs
from explorer.spec.recipes import Recipe, SampleSizes
from explorer.spec.tasks.lookup import TASK_DEFAULTS, TaskDefaults


class ModelSource(Frozen):
    dataset: Annotated[str, Traits("Dataset", 1000)] = Field(
        default="digits", description="The images, or questions and answers, to learn and then forget."
    )
    revision: Annotated[Digest, Traits(distance=0)] = Field(default="published", description="Which copy of the data.")
    model: Annotated[Offered, Traits(distance=300)] = Field(
        default="cnn", description="The classifier, or the language model."
    )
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


class LanguageModelSettings(Frozen):
    lora: Annotated[int | None, Traits("LoRA rank", follows=("model",))] = Field(
        default=None, ge=1, le=1024, description="Fine-tune and unlearn only a LoRA adapter of this rank."
    )


class Origin(LanguageModelSettings, ImageInputs, ModelSource):
    @property
    def task(self) -> TaskKind:
        return task_of_model(self.model)

    @property
    def task_defaults(self) -> TaskDefaults:
        return TASK_DEFAULTS[self.task]

    @property
    def is_tiny(self) -> bool:
        """Whether a second thread or mixed precision gains nothing. Without them, all machines train it alike."""
        return self.task_defaults.scale(self) == "tiny"

    @property
    def is_trained_by_us(self) -> bool:
        """Whether our recipe gives the original model, and so can give a retrained one."""
        return not self.weights and self.recipe != AS_IT_IS

    @property
    def sample_sizes(self) -> SampleSizes:
        return self.task_defaults.sample_sizes(self)

    @property
    def training(self) -> Recipe:
        return self.task_defaults.training(self)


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
