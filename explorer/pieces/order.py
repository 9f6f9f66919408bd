"""What an order is: a function that puts the forget samples into batches, and a look on the charts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from explorer.pieces.registry import Registry, registering, short_name

Batches = list[np.ndarray]  # of positions in the forget set, first visited first
Arrange = Callable[[np.ndarray, int, int, int], Batches]  # (scores, batch size, seed, epoch)


def ascending_positions(scores: np.ndarray) -> np.ndarray:
    """Return positions from the lowest score to the highest. Ties break by sample index."""
    return np.argsort(scores, kind="stable")


def into_batches(positions: np.ndarray, size: int) -> Batches:
    """Cut positions into batches. A short last batch is kept."""
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def lowest_first(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    return into_batches(ascending_positions(scores), size)


@dataclass(frozen=True)
class Order:
    arrange: Arrange
    help: str
    name: str
    label: str
    position: int = 100  # in lists
    scored: bool = True  # whether the scores matter to it
    look: tuple[str, str, str, str] = ("#8A8F98", "longdash", "hexagon", "+")  # colour, dash, marker and hatching
    seeded: bool = True  # whether the seed can matter to it
    computed: bool = False  # whether it is searched for. Its scores are then the places that were found


PAPER = RANDOM, LOW_HIGH, HIGH_LOW = "random", "low-high", "high-low"  # the default, and what the claims are about
SHUFFLES = (RANDOM, "reshuffled")  # the orders that each seed draws anew, from all permutations
OPTIMIZED, ADVERSARIAL = "optimized", "adversarial"
# Without its function, a user's order only describes a stored run, whose visits are stored too.
ORDERS = Registry(lambda name: Order(lowest_first, "An order of your own.", name, short_name(name)))
register_order = registering(ORDERS, Order)
