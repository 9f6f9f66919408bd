"""Samples that go to the device as uint8, and become a model's inputs one batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.data import sampling
from explorer.data.datasets import Images
from explorer.engine.runtime import devices
from explorer.spec.recipes import Recipe


@cache
def _per_channel(values: tuple[float, ...], device: torch.device) -> Tensor:
    return 255 * torch.tensor(values, device=device).view(-1, 1, 1)


@dataclass(frozen=True)
class Preprocessing:
    """Normalizes and resizes uint8 images of shape (n, side, side, 3)."""

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, images: Tensor) -> Tensor:
        mean, std = _per_channel(self.mean, images.device), _per_channel(self.std, images.device)
        inputs = (images.permute(0, 3, 1, 2) - mean) / std
        if inputs.shape[-1] != self.size:
            inputs = F.interpolate(inputs, self.size, mode="bilinear", antialias=inputs.shape[-1] > self.size)
        return devices.in_best_layout(inputs)


@dataclass(frozen=True)
class Samples:
    """Some rows of a split. Indexing gives fewer of them, and copies no image."""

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


def recipe_samples(images: Images, recipe: Recipe, preprocessing: Preprocessing) -> tuple[Samples, Samples]:
    """Return the training and the test samples that a recipe uses. Their pixels stay on disk."""

    def subset(pixels: np.ndarray, labels: np.ndarray, per_class: int | None) -> Samples:
        ids = sampling.subset(labels, recipe.classes, per_class)
        return Samples(torch.from_numpy(pixels), np.array(labels), ids, preprocessing)

    return (
        subset(images.train_images, images.train_labels, recipe.train_per_class),
        subset(images.test_images, images.test_labels, recipe.test_per_class),
    )
