"""The paper's equations 9 to 12, as they were measured."""

from pydantic import BaseModel

from explorer.records.keyed import Keyed
from explorer.records.runs import Provenance


class Gap(BaseModel):
    """The distance between the ends of an order and of its reverse, at one step size."""

    eta: float
    measured: float
    predicted: float
    error: float
    cosine: float


class Rise(BaseModel):
    """The rise in the retain loss at one step."""

    step: int
    measured: float
    first_order: float
    second_order: float


class PairCheck(Keyed):
    """Equations 9 and 10, measured on two samples."""

    samples: list[int]
    parameters: int
    pair: list[Gap]
    bound: float
    provenance: Provenance


class TheoryCheck(PairCheck):
    """A PairCheck of the two extreme samples, and the measurements for the rest of the appendix."""

    steps: int
    retain_size: int
    epoch: list[Gap]
    retain: list[Rise]
    entropy: list[float]
    grad_norm: list[float]
