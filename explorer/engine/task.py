"""What the engine and the jobs need of a kind of model and data. Its models are `ModelAdapter`s."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import nn

from explorer.data.datasets import Info
from explorer.engine.evaluator import Evaluator
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.teacher import MakeUntrained
from explorer.engine.predictions import Predictions, SplitPredictions
from explorer.engine.samples import Samples
from explorer.pieces.task_kinds import TaskKind
from explorer.records.searches import Search
from explorer.records.trajectories import Snapshot, TrackedSamples
from explorer.spec.origin import OriginalSpec
from explorer.spec.settings import DataSizes, Settings
from explorer.steps import Steps

if TYPE_CHECKING:
    from explorer.engine.setup import Setup


@dataclass(frozen=True)
class TrainingData(ABC):
    """The samples that a recipe uses, on the host, and the way to a model for them."""

    info: Info
    classes: list[str]
    train: Samples
    test: Samples
    device: torch.device  # of the models
    further: Mapping[str, Samples] = field(default_factory=dict, kw_only=True)  # sets that only an audit looks at

    @abstractmethod
    def build(self, seed: int = 0) -> ModelAdapter:
        """Return a model with seeded random weights."""

    @abstractmethod
    def starting_model(self, spec: OriginalSpec) -> Steps[tuple[ModelAdapter, str]]:
        """Return the model that the recipe trains, and where its weights come from."""

    @abstractmethod
    def load_users_weights(self, spec: OriginalSpec) -> Steps[Original]: ...

    @abstractmethod
    def notes(self) -> dict[str, Any]:
        """Return what a weights file says of itself, so that it can be used without this program."""


class Original(NamedTuple):
    model: ModelAdapter
    data: TrainingData  # as the model must be fed: a user's weights may say how
    source: str
    digest: str
    training_seconds: float | None = None  # known if it was trained here, without an interruption


@dataclass(frozen=True)
class Start:
    """An order that the search for a better or a worse one can start from."""

    order: str
    places: np.ndarray
    lr: float  # a first guess


class Tracker(Protocol):
    """Follows single samples through the runs of one setup."""

    first_snapshot: Snapshot
    most_close_looks: int  # the snapshots of a run that may have what is costly: a map, or generated answers

    def observe(
        self, evaluator: Evaluator, model: ModelAdapter, live: SplitPredictions, with_map: bool
    ) -> Steps[Snapshot]: ...

    def tracked_samples(self, run_id: str, final: Predictions | None = None) -> TrackedSamples: ...


def _not_applicable(*_: object) -> Any:
    raise NotImplementedError("The settings of this task cannot ask for it.")


def _nothing_to_ablate(*_: object) -> Steps[tuple[None, None]]:
    yield from ()
    return None, None


@dataclass(frozen=True)
class Task:
    kind: TaskKind
    load_data: Callable[[OriginalSpec, torch.device], Steps[TrainingData]]
    adopt: Callable[[Setup, nn.Module], ModelAdapter]  # checks and copies a further model of a caller's
    make_tracker: Callable[[Setup, int | None], Steps[Tracker]]  # for up to so many samples, if not the usual number
    # For each of some evenly spaced percentages, a figure that falls through 0 as the forget set falls through that.
    margins_at: Callable[[Predictions, np.ndarray], np.ndarray]
    audit_details: Callable[..., Steps[dict[str, Any]]]  # the fields of an audit that are no metric
    # The rest is for the tasks that have such things.
    make_untrained: MakeUntrained = _not_applicable
    check_batches: Callable[[ModelAdapter, Samples, Settings, DataSizes], None] = lambda *_: None
    ablate: Callable[..., Steps[tuple[Any, Any]]] = _nothing_to_ablate  # the weights' and statistics' change, apart
    find_order_by_gradient: Callable[..., Steps[Search]] = _not_applicable
    answer_figures: Callable[..., Steps[Any]] = _not_applicable  # of an examined language model, on a named set
