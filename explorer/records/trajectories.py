"""What a run yields as it goes."""

from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from explorer.records.keyed import stored_as


class Step(NamedTuple):
    run: str
    step: int
    loss: float
    grad_norm: float
    drift: float


class Point(NamedTuple):
    """An evaluation on the live sample of the test split and, where samples are forgotten, of those."""

    run: str
    step: int
    epoch: float
    forget_acc: float
    retain_acc: float
    forget_loss: float
    retain_loss: float
    sketch: list[float]  # a fixed random projection of θ − θ₀


class Visit(NamedTuple):
    """The forget batch of each step, from an epoch (counted from 0) until the next Visit. A batch may be empty."""

    run: str
    epoch: int
    batches: list[list[int]]  # rows of the training split


class ByClass(NamedTuple):
    """An evaluation's accuracy on one of several forgotten classes."""

    run: str
    step: int
    label: int
    accuracy: float


class Snapshot(NamedTuple):
    """What one evaluation saw of single samples. The run's TrackedSamples says which they are."""

    run: str
    step: int
    predicted: list[int]  # for each tracked sample
    true_class_probability: list[int]  # in percent
    kept: list[int]  # for each class, its live retain samples that are still right
    projection: list[int]  # if the map was drawn: the mapped samples' features on the original's axes, in `unit`s
    unit: float
    spread: float  # the squared distance of their whole features from the original's centre
    # A language model has no `predicted` and no map. These are of its tracked answers, and then of `retain_samples`.
    token_probabilities: list[int] = []  # in percent, one answer after another
    gibberish: list[bool] = []  # for each, if it was asked the questions at this step
    generated: list[str] = []  # what it then wrote. It is left out of what is shared, unless the user asks


class SpareSnapshot(NamedTuple):
    """A snapshot that is kept only if its run gets no further, so that its wall ends where its trajectory does."""

    snapshot: Snapshot


class TrackedAnswers(BaseModel):
    """What takes the place of classes for a language model. It holds no text."""

    first: list[float]  # each forget answer's probability in the original model, in percent
    last: list[float] | None = None
    token_lengths: list[list[int]]  # in characters, of each answer that the snapshots follow


class TrackedSamples(BaseModel):
    """Every forget sample at a run's two ends, and which samples its snapshots follow in between."""

    model_config = stored_as(retain_samples="bystanders", retain_labels="bystander_labels")

    run: str
    samples: list[int]  # rows of the training split, ascending
    labels: list[int]
    first: list[int]  # the classes that the original model predicts
    last: list[int] | None = None  # the classes that the final model predicts
    followed: list[int]  # the tracked samples, as positions among `samples`
    mapped: list[int]  # positions among `samples`. On the map they come before `retain_samples`
    retain_samples: list[int]  # the retained test images on the map, as rows of their split
    retain_labels: list[int]
    live_counts: list[int]  # for each class, its live retain samples
    answers: TrackedAnswers | None = None


Streamed = Step | Point | ByClass | Visit | Snapshot  # what a run yields as it goes

ROW_KINDS: tuple[Any, ...] = Step, Point, ByClass, Visit, Snapshot, TrackedSamples
RunRow = TypeVar("RunRow")  # one of those
