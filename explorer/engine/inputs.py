"""Samples that go to the device as uint8 and become model inputs one batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.data import sampling
from explorer.data.datasets import Images
from explorer.engine.devices import layout, upload
from explorer.spec.recipes import Recipe


@cache
def _per_channel(values: tuple[float, ...], device: torch.device) -> Tensor:
    return 255 * torch.tensor(values, device=device).view(3, 1, 1)


@dataclass(frozen=True)
class Preprocessing:
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, images: Tensor) -> Tensor:
        mean, std = (_per_channel(values, images.device) for values in (self.mean, self.std))
        x = (images.permute(0, 3, 1, 2) - mean) / std
        if x.shape[-1] != self.size:
            x = F.interpolate(x, self.size, mode="bilinear", antialias=x.shape[-1] > self.size)
        return x.contiguous(memory_format=layout(x.device))


@dataclass(frozen=True)
class Samples:
    """Some rows of a split. Taking a part copies no image."""

    inputs: Tensor  # the whole split, or those of its rows that `held` lists
    targets: np.ndarray  # the whole split's labels
    ids: np.ndarray  # the rows that belong to this part
    prepare: Callable[[Tensor], Tensor]
    held: np.ndarray | None = None  # ascending

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: slice | np.ndarray) -> "Samples":
        return replace(self, ids=self.ids[which])

    def __add__(self, other: "Samples") -> "Samples":
        return replace(self, ids=np.concatenate([self.ids, other.ids]))

    @property
    def labels(self) -> np.ndarray:
        return self.targets[self.ids]

    @property
    def device(self) -> torch.device:
        return self.inputs.device

    def _pick(self, ids: np.ndarray) -> Tensor:
        return self.inputs[upload(ids if self.held is None else np.searchsorted(self.held, ids), self.device)]

    def on(self, device: torch.device) -> "Samples":
        """These samples on a device, without the rest of their split."""
        if device == self.device:
            return self
        held = np.unique(self.ids)
        return replace(self, inputs=self._pick(held).to(device), held=held)

    def tensors(self) -> tuple[Tensor, Tensor]:
        return self.prepare(self._pick(self.ids)), upload(self.labels, self.device)

    def batches(self, size: int) -> list["Samples"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def stratified(self, most: int) -> "Samples":
        return self[sampling.stratified(self.labels, most)]


def splits(images: Images, recipe: Recipe, how: Preprocessing) -> tuple[Samples, Samples]:
    """The training and test samples that a recipe uses, still on disk."""

    def split(pixels: np.ndarray, labels: np.ndarray, most: int | None) -> Samples:
        ids = sampling.subset(labels, recipe.classes, most)
        return Samples(torch.from_numpy(pixels), np.array(labels), ids, how)

    return (
        split(images.train_images, images.train_labels, recipe.train_per_class),
        split(images.test_images, images.test_labels, recipe.test_per_class),
    )
