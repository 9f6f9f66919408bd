"""The bodies of reports: what an audit, a rate search and a theory check found. Their keys are a stored format."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

from explorer.records import Accuracies, Provenance, Sizes

T = TypeVar("T")
Model = Literal["original", "unlearned", "retrained"]


class ByModel(BaseModel, Generic[T]):
    original: T
    unlearned: T
    retrained: T

    def of(self, model: Model) -> T:
        return getattr(self, model)


class Auc(BaseModel):
    """How well a membership attack does, with its 95% interval."""

    auc: float
    low: float
    high: float


class Attacks(BaseModel):
    auc: ByModel[Auc | None]
    auc_informative: bool
    non_members: ByModel[float]
    non_members_informative: bool


class Probe(ByModel[float]):
    excess: float


class Repeat(BaseModel):
    """A run that was done again because its weights had been dropped, against the stored one."""

    exact: bool  # every step's drift and all four accuracies are the same
    gap: float  # the largest difference in an accuracy, in points


class Audit(ByModel[Accuracies]):
    """The object that `audit --json` prints."""

    sizes: Sizes
    weights_only: Accuracies | None
    statistics_only: Accuracies | None
    recalibrated: Accuracies | None
    recalibrated_original: Accuracies | None
    recalibrated_retrained: Accuracies | None
    gaps: Accuracies
    tug_of_war: ByModel[float]
    mia: Attacks
    probe: Probe
    repeat: Repeat | None = None

    def recalibration(self, model: Model) -> Accuracies | None:
        return self.recalibrated if model == "unlearned" else getattr(self, f"recalibrated_{model}")


class Gap(BaseModel):
    """Between the ends of an order and of its reverse, at one step size."""

    eta: float
    measured: float
    predicted: float
    error: float
    cosine: float


class Rise(BaseModel):
    """In the retain loss, at one step."""

    step: int
    measured: float
    first_order: float
    second_order: float


class PairCheck(BaseModel):
    """Equations 9 and 10."""

    samples: list[int]
    parameters: int
    pair: list[Gap]
    bound: float
    provenance: Provenance


class TheoryCheck(PairCheck):
    """The two extreme samples, and the rest of the appendix."""

    steps: int
    retain_size: int
    epoch: list[Gap]
    retain: list[Rise]
    entropy: list[float]
    grad_norm: list[float]
