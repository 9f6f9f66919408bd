"""What is to be forgotten. Nothing else decides which rows those are, or what they are called."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ForgetSet:
    """One whole class. A method that takes a split's labels returns a mask over those rows."""

    label: int

    def train(self, labels: np.ndarray) -> np.ndarray:
        """The training rows that are forgotten."""
        return labels == self.label

    def retained(self, labels: np.ndarray) -> np.ndarray:
        """The training rows that are kept."""
        return ~self.train(labels)

    def test(self, labels: np.ndarray) -> np.ndarray:
        """The test rows that stand for the forgotten ones. The others stand for the retained."""
        return labels == self.label

    def size(self, train_counts: Sequence[int]) -> int:
        """How many training rows are forgotten, from the classes' sizes alone: the data need not be here."""
        return train_counts[self.label]

    def name(self, classes: Sequence[str]) -> str:
        return classes[self.label]
