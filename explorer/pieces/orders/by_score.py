"""The paper's two sorted orders."""

import numpy as np

from explorer.pieces.order import HIGH_LOW, LOW_HIGH, ORDERS, Batches, Order, lowest_first


def highest_first(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    return lowest_first(-scores, size, seed, epoch)


_help, _look = "Lowest score first: easy samples, then hard ones.", ("#2B8BD0", "dash", "triangle-up", "/")
ORDERS.add(Order(LOW_HIGH, "Low → High", _help, lowest_first, position=2, look=_look, seeded=False))
_help, _look = "Highest score first: hard samples, then easy ones.", ("#D55E00", "solid", "triangle-down", "")
ORDERS.add(Order(HIGH_LOW, "High → Low", _help, highest_first, position=3, look=_look, seeded=False))
