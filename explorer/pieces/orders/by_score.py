"""The paper's two sorted orders."""

import numpy as np

from explorer.pieces.order import HIGH_LOW, LOW_HIGH, Batches, lowest_first, register_order


@register_order(LOW_HIGH, "Low → High", position=2, seeded=False, look=("#2B8BD0", "dash", "triangle-up", "/"))
def low_to_high(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    """Lowest score first: easy samples, then hard ones."""
    return lowest_first(scores, size, seed, epoch)


@register_order(HIGH_LOW, "High → Low", position=3, seeded=False, look=("#D55E00", "solid", "triangle-down", ""))
def high_to_low(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    """Highest score first: hard samples, then easy ones."""
    return lowest_first(-scores, size, seed, epoch)
