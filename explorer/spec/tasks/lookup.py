"""What a task's file of defaults has, and which file belongs to which task."""

from collections.abc import Sequence
from typing import Any, Protocol

from explorer.pieces.engine_types import Origin, Settings
from explorer.pieces.task_kinds import IMAGES, TEXT, TaskKind
from explorer.spec.recipes import Recipe, SampleSizes
from explorer.spec.tasks import images, text


class TaskDefaults(Protocol):
    def usual_origin(self, dataset: str, has_own_weights: bool) -> dict[str, str]: ...  # the model and the recipe
    def training(self, origin: Origin) -> Recipe: ...
    def sample_sizes(self, origin: Origin) -> SampleSizes: ...
    def scale(self, origin: Origin) -> str: ...  # "tiny", or the device that it is meant for: "cpu" or "gpu"
    def ascent_rate(self, settings: Settings, steps: int) -> float: ...  # which forgets in part in so many steps
    def usual_search(self, draft: Settings) -> dict[str, Any]: ...  # for a rate that is neither given nor tuned

    def usual_steps(self, draft: Settings, request_sizes: Sequence[int], class_sizes: Sequence[int]) -> dict[str, Any]:
        """Return the batch size, epochs and learning rate, and evaluations that cost less than the steps."""


TASK_DEFAULTS: dict[TaskKind, TaskDefaults] = {IMAGES: images, TEXT: text}
