"""How stored images become a model's inputs."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer import sampling
from explorer.data.datasets import Images
from explorer.engine.runtime import devices
from explorer.engine.samples import Samples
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


def recipe_samples(images: Images, recipe: Recipe, preprocessing: Preprocessing) -> tuple[Samples, Samples]:
    """Return the training and the test samples that a recipe uses. Their pixels stay on disk."""

    def subset(pixels: np.ndarray, labels: np.ndarray, per_class: int | None) -> Samples:
        ids = sampling.subset(labels, recipe.classes, per_class)
        return Samples(torch.from_numpy(pixels), np.array(labels), ids, preprocessing)

    train = subset(images.train_images, images.train_labels, recipe.train_per_class)
    return (train, subset(images.test_images, images.test_labels, recipe.test_per_class))


def to_grayscale(images: Tensor) -> Tensor:
    """Weigh the channels as PIL and torchvision do."""
    red, green, blue = images.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue
