"""Samples that stay on the device as uint8 and become model inputs one batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.data import sampling
from explorer.data.datasets import Images
from explorer.engine.devices import upload
from explorer.recipes import Recipe


@dataclass(frozen=True)
class Preprocessing:
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def on(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        mean, std = (255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (self.mean, self.std))

        def prepare(images: Tensor) -> Tensor:
            x = (images.permute(0, 3, 1, 2) - mean) / std
            if x.shape[-1] != self.size:
                x = F.interpolate(x, self.size, mode="bilinear", antialias=x.shape[-1] > self.size)
            return x.contiguous(memory_format=torch.channels_last)

        return prepare


@dataclass(frozen=True)
class Samples:
    """Some rows of a split. Taking a part copies no image."""

    inputs: Tensor  # the whole split
    targets: np.ndarray  # its labels
    ids: np.ndarray  # the rows that belong to this part
    prepare: Callable[[Tensor], Tensor]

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

    def tensors(self) -> tuple[Tensor, Tensor]:
        return self.prepare(self.inputs[upload(self.ids, self.device)]), upload(self.labels, self.device)

    def batches(self, size: int) -> list["Samples"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def stratified(self, most: int) -> "Samples":
        return self[sampling.stratified(self.labels, most)]


def splits(images: Images, recipe: Recipe, how: Preprocessing, device: torch.device) -> tuple[Samples, Samples]:
    """The training and test samples that a recipe uses."""

    def split(pixels: np.ndarray, labels: np.ndarray, most: int | None) -> Samples:
        ids = sampling.subset(labels, recipe.classes, most)
        return Samples(torch.from_numpy(pixels).to(device), np.array(labels), ids, how.on(device))

    return (
        split(images.train_images, images.train_labels, recipe.train_per_class),
        split(images.test_images, images.test_labels, recipe.test_per_class),
    )
