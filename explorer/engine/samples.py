"""Samples that go to the device as they are stored, and become a model's inputs one batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from explorer import sampling
from explorer.engine.runtime import devices


@dataclass(frozen=True)
class Samples:
    """Some rows of a split. Indexing gives fewer of them, and copies no data."""

    data: Tensor  # the whole split, or those of its rows that `held` lists
    targets: np.ndarray  # the whole split's labels
    ids: np.ndarray  # the rows that these samples are
    preprocess: Callable[[Tensor], Tensor]
    held: np.ndarray | None = None  # ascending

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, positions: slice | np.ndarray) -> "Samples":
        return replace(self, ids=self.ids[positions])

    def __add__(self, other: "Samples") -> "Samples":
        return replace(self, ids=np.concatenate([self.ids, other.ids]))

    @property
    def labels(self) -> np.ndarray:
        return self.targets[self.ids]

    @property
    def target_counts(self) -> np.ndarray:
        """How many things a model predicts for each sample: one label, or each token of an answer."""
        return np.ones(len(self), np.float32)

    @property
    def device(self) -> torch.device:
        return self.data.device

    def upload(self, values: np.ndarray) -> Tensor:
        """Copy an array to the device of these samples."""
        return devices.upload(values, self.device)

    def _rows(self, ids: np.ndarray) -> Tensor:
        return self.data[self.upload(ids if self.held is None else np.searchsorted(self.held, ids))]

    def on(self, device: torch.device) -> "Samples":
        """Return these samples on a device, without the rest of their split."""
        if device == self.device:
            return self
        held = np.unique(self.ids)
        return replace(self, data=devices.move(self._rows(held), device), held=held)

    def inputs(self) -> Tensor:
        return self.preprocess(self._rows(self.ids))

    def tensors(self) -> tuple[Tensor, Tensor]:
        """Return the inputs and the labels."""
        return self.inputs(), self.upload(self.labels)

    def batches(self, size: int) -> list["Samples"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def stratified(self, limit: int) -> "Samples":
        """Return a fixed sample of at most `limit`, in which the classes keep their shares."""
        return self[sampling.stratified(self.labels, limit)]
