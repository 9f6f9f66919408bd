"""The order in which ascent visits the forget samples."""

import numpy as np


def permutation(order: str, scores: np.ndarray, seed: int) -> np.ndarray:
    """Positions in the forget set, first visited first. Ties break by sample index."""
    if order == "random":
        return np.random.RandomState(seed).permutation(len(scores))  # NumPy never changes RandomState's stream
    return np.argsort(scores if order == "low-high" else -scores, kind="stable")
