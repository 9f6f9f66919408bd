"""Orders that a seed draws. NumPy never changes RandomState's stream."""

import numpy as np

from explorer.pieces.order import ORDERS, RANDOM, Batches, Order, into_batches, lowest_first


def shuffle_once(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    return into_batches(np.random.RandomState(seed).permutation(len(scores)), size)


def shuffle_sorted_batches(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    batches = lowest_first(scores, size, seed, epoch)
    return [batches[index] for index in np.random.RandomState(seed).permutation(len(batches))]


def shuffle_each_epoch(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    """The first epoch is Random's, so that the two differ only in what follows."""
    return into_batches(np.random.RandomState([seed, epoch] if epoch else seed).permutation(len(scores)), size)


_help, _look = "A shuffle drawn from the run's seed.", ("#009E73", "dot", "circle", ".")
ORDERS.add(Order(RANDOM, "Random", _help, shuffle_once, position=1, scored=False, look=_look))
_help, _look = "Low → High's batches, in a random order.", ("#CC79A7", "dashdot", "square", "x")
ORDERS.add(Order("shuffled-batches", "Shuffled batches", _help, shuffle_sorted_batches, position=4, look=_look))
_help, _look = "A new shuffle in every epoch, as in training.", ("#E69F00", "longdash", "diamond", "-")
ORDERS.add(Order("reshuffled", "Reshuffled", _help, shuffle_each_epoch, position=5, scored=False, look=_look))
