"""The orders in which ascent can visit the forget samples. Each is one function and one entry of `ORDERS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from explorer.spec.registry import Registry

Batches = list[np.ndarray]  # of positions in the forget set, first visited first
Arrange = Callable[[np.ndarray, int, int, int], Batches]  # (scores, batch size, seed, epoch)


def ascending_positions(scores: np.ndarray) -> np.ndarray:
    """Return positions from the lowest score to the highest. Ties break by sample index."""
    return np.argsort(scores, kind="stable")


def into_batches(positions: np.ndarray, size: int) -> Batches:
    """Cut positions into batches. A short last batch is kept."""
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def _random(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    # NumPy never changes RandomState's stream.
    return into_batches(np.random.RandomState(seed).permutation(len(scores)), size)


def _low_high(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    return into_batches(ascending_positions(scores), size)


def _high_low(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    return into_batches(ascending_positions(-scores), size)


def _shuffled_batches(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    batches = _low_high(scores, size, seed, epoch)
    return [batches[index] for index in np.random.RandomState(seed).permutation(len(batches))]


def _reshuffled(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    """Shuffle anew in each epoch. The first is Random's, so that the two differ only in what follows."""
    return into_batches(np.random.RandomState([seed, epoch] if epoch else seed).permutation(len(scores)), size)


@dataclass(frozen=True)
class Order:
    label: str
    help: str
    arrange: Arrange
    scored: bool = True  # whether the scores matter to it
    # Its look on every chart, in plotly's terms. Most colours are Okabe and Ito's, for colour-blind readers.
    colour: str = "#8A8F98"
    dash: str = "longdash"
    symbol: str = "hexagon"
    pattern: str = "+"
    seeded: bool = True  # whether the seed can matter to it
    computed: bool = False  # whether it is searched for. Its scores are then the places that were found


PAPER = RANDOM, LOW_HIGH, HIGH_LOW = "random", "low-high", "high-low"  # the default, and what the claims are about
SHUFFLES = (RANDOM, "reshuffled")  # the orders that each seed draws anew, from all permutations
OPTIMIZED, ADVERSARIAL = "optimized", "adversarial"
ORDERS = Registry(lambda name: Order(name, "An order of your own.", _low_high))  # its visits are stored
ORDERS |= {
    RANDOM: Order("Random", "A shuffle drawn from the run's seed.", _random, False, "#009E73", "dot", "circle", "."),
    LOW_HIGH: Order(
        "Low → High",
        "Lowest score first: easy samples, then hard ones.",
        _low_high,
        True,
        "#2B8BD0",
        "dash",
        "triangle-up",
        "/",
        seeded=False,
    ),
    HIGH_LOW: Order(
        "High → Low",
        "Highest score first: hard samples, then easy ones.",
        _high_low,
        True,
        "#D55E00",
        "solid",
        "triangle-down",
        "",
        seeded=False,
    ),
    "shuffled-batches": Order(
        "Shuffled batches",
        "Low → High's batches, in a random order.",
        _shuffled_batches,
        True,
        "#CC79A7",
        "dashdot",
        "square",
        "x",
    ),
    "reshuffled": Order(
        "Reshuffled",
        "A new shuffle in every epoch, as in training.",
        _reshuffled,
        False,
        "#E69F00",
        "longdash",
        "diamond",
        "-",
    ),
    OPTIMIZED: Order(
        "Optimized",
        "The order found to retain most at equal forgetting. The search uses retain samples.",
        _low_high,
        colour="#7B5CD6",
        dash="solid",
        symbol="star",
        pattern="|",
        computed=True,
    ),
    ADVERSARIAL: Order(
        "Adversarial",
        "The order found to retain least at equal forgetting. The search uses retain samples.",
        _low_high,
        colour="#A0522D",
        dash="dashdot",
        symbol="x",
        pattern="\\",
        computed=True,
    ),
}
