"""Orders that a seed draws. NumPy never changes RandomState's stream."""

import numpy as np

from explorer.pieces.order import RANDOM, RESHUFFLED, Batches, into_batches, lowest_first, register_order


@register_order(RANDOM, "Random", position=1, scored=False, look=("#009E73", "dot", "circle", "."))
def shuffle_once(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    """A shuffle drawn from the run's seed."""
    return into_batches(np.random.RandomState(seed).permutation(len(scores)), size)


@register_order("shuffled-batches", "Shuffled batches", position=4, look=("#CC79A7", "dashdot", "square", "x"))
def shuffle_sorted_batches(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    """Low → High's batches, in a random order."""
    batches = lowest_first(scores, size, seed, epoch)
    return [batches[index] for index in np.random.RandomState(seed).permutation(len(batches))]


@register_order(RESHUFFLED, "Reshuffled", position=5, scored=False, look=("#E69F00", "longdash", "diamond", "-"))
def shuffle_each_epoch(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    """A new shuffle in every epoch, as in training.

    The first epoch is Random's, so that the two differ only in what follows.
    """
    return into_batches(np.random.RandomState([seed, epoch] if epoch else seed).permutation(len(scores)), size)
