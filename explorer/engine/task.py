"""What the engine and the jobs need of a kind of model and data. Its models are `ModelAdapter`s."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch

from explorer.data.datasets import Info
from explorer.engine.evaluator import Evaluator
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.teacher import MakeUntrained
from explorer.engine.predictions import Predictions, SplitPredictions
from explorer.engine.samples import Samples
from explorer.records.searches import Search
from explorer.records.trajectories import Snapshot, TrackedSamples
from explorer.spec.origin import OriginalSpec
from explorer.spec.settings import DataSizes, Settings
from explorer.steps import Steps

if TYPE_CHECKING:
    from explorer.engine.setup import Pieces, Setup


@dataclass(frozen=True)
class TrainingData(ABC):
    """The samples that a recipe uses, on the host, and the way to a model for them."""

    info: Info
    classes: list[str]
    train: Samples
    test: Samples
    device: torch.device  # of the models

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

    def observe(
        self, evaluator: Evaluator, model: ModelAdapter, live: SplitPredictions, with_map: bool
    ) -> Steps[Snapshot]: ...

    def tracked_samples(self, run_id: str, final: Predictions | None = None) -> TrackedSamples: ...


@dataclass(frozen=True)
class Task:
    load_data: Callable[[OriginalSpec, torch.device], Steps[TrainingData]]
    make_tracker: Callable[[Setup, int | None], Steps[Tracker]]  # for up to so many samples, if not the usual number
    make_untrained: MakeUntrained
    check_batches: Callable[[ModelAdapter, Samples, Settings, DataSizes], None]
    call_users_method: Callable[..., Generator[object, None, None]]
    with_users_functions: Callable[[Pieces, Mapping[tuple[str, str], Callable[..., Any]]], Pieces]
    ablate: Callable[..., Steps[tuple[Any, Any]]]  # measures the weights' and the statistics' change, each alone
    find_order: Callable[..., Steps[Search]]
    audit_details: Callable[..., Steps[dict[str, Any]]]  # the fields of an audit that are no metric
