"""Reading a theory check, and the two-parameter toy, which needs no worker."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.records.theory_checks import Gap, PairCheck, Rise, TheoryCheck

ERROR_LIMIT = 0.1  # the approximation holds while its error is under this share of the measured gap


@dataclass(frozen=True)
class Agreement:
    """The longest stretch of rates over which the prediction holds, and the measured gap's log-log slope there."""

    lowest: float
    highest: float
    slope: float
    cosine: float
    breaks_at: float | None


def frame(rows: Sequence[Gap | Rise]) -> pd.DataFrame:
    return pd.DataFrame(row.model_dump() for row in rows)


def looseness(check: PairCheck) -> float:
    """Return equation 10's bound as a multiple of equation 9's gap."""
    return check.bound * check.pair[0].eta ** 2 / check.pair[0].predicted


def rank_correlation(check: TheoryCheck) -> float:
    """Return the rank correlation between the forget samples' entropies and their gradient norms."""
    return float(pd.Series(check.entropy).rank().corr(pd.Series(check.grad_norm).rank()))


def agreement(gaps: pd.DataFrame) -> Agreement | None:
    holds = gaps.error < ERROR_LIMIT * gaps.measured
    stretches = gaps[holds].groupby((~holds).cumsum())
    best = max((rows for _, rows in stretches), key=len, default=gaps[:0])
    if len(best) < 2:
        return None
    slope = np.polyfit(np.log(best.eta), np.log(best.measured), 1)[0]
    beyond = gaps.eta[gaps.eta > best.eta.max()]
    return Agreement(best.eta.min(), best.eta.max(), slope, best.cosine.min(), beyond.min() if len(beyond) else None)


@dataclass(frozen=True)
class ToyLoss:
    """ℓ(θ) = ½ dᵀ A d + ¼ q ‖d‖⁴ with d = θ − minimum. The quartic term makes equation 9 an approximation."""

    minimum: np.ndarray
    curvature: np.ndarray
    quartic: float

    def value(self, theta: np.ndarray) -> np.ndarray:
        d = theta - self.minimum
        return np.einsum("...i,ij,...j", d, self.curvature, d) / 2 + self.quartic * np.sum(d * d, -1) ** 2 / 4

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        d = theta - self.minimum
        return self.curvature @ d + self.quartic * (d @ d) * d

    def hessian(self, theta: np.ndarray) -> np.ndarray:
        d = theta - self.minimum
        return self.curvature + self.quartic * ((d @ d) * np.eye(2) + 2 * np.outer(d, d))


@dataclass(frozen=True)
class Toy:
    losses: tuple[ToyLoss, ToyLoss]
    paths: tuple[np.ndarray, np.ndarray]  # i then j, and j then i; three points each
    predicted: np.ndarray

    @property
    def measured(self) -> np.ndarray:
        return self.paths[0][-1] - self.paths[1][-1]

    @property
    def gap(self) -> float:
        return float(np.linalg.norm(self.measured))

    @property
    def miss(self) -> float:
        """The prediction's error, as a share of the gap."""
        return float(np.linalg.norm(self.measured - self.predicted) / np.linalg.norm(self.measured))


def toy(eta: float, curvature_i: float, curvature_j: float, quartic: float) -> Toy:
    i = ToyLoss(np.array([-0.6, 0.1]), curvature_i * np.array([[1.0, 0.3], [0.3, 0.4]]), quartic)
    j = ToyLoss(np.array([0.2, -0.6]), curvature_j * np.array([[0.6, -0.4], [-0.4, 1.0]]), quartic)
    origin = np.zeros(2)

    def climb(first: ToyLoss, second: ToyLoss) -> np.ndarray:
        middle = origin + eta * first.gradient(origin)
        return np.array([origin, middle, middle + eta * second.gradient(middle)])

    predicted = eta**2 * (j.hessian(origin) @ i.gradient(origin) - i.hessian(origin) @ j.gradient(origin))
    return Toy((i, j), (climb(i, j), climb(j, i)), predicted)
