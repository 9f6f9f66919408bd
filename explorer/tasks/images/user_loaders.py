"""The forget and retain sets as a user's method gets them: real DataLoaders, whose batches we see being drawn."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from explorer.engine.models.adapter import BatchesOfPass, OnDraw
from explorer.engine.runtime.devices import CPU
from explorer.engine.samples import Samples
from explorer.tasks.images.preprocessing import to_grayscale


def model_inputs(batch: Samples, grayscale: bool) -> Tensor:
    inputs = batch.inputs()
    return (to_grayscale(inputs) if grayscale else inputs).contiguous()


class SampleSet(Dataset[tuple[Tensor, int]]):
    """Pairs of an input and a label, on the host. As in torchvision's datasets, `targets` may be overwritten."""

    def __init__(self, samples: Samples, grayscale: bool) -> None:
        self._samples, self._grayscale = samples.on(CPU), grayscale
        self.targets = samples.labels.copy()

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return model_inputs(self._samples[np.array([int(index)])], self._grayscale)[0], int(self.targets[index])


class Loader(DataLoader[tuple[Tensor, int]]):
    """Gives batches of (inputs, labels) on the model's device. Its dataset is in the order of its first pass."""

    def __init__(
        self,
        batches: BatchesOfPass,
        batch_size: int,
        grayscale: bool,
        device: torch.device,
        on_draw: OnDraw,
    ) -> None:
        first_pass = batches(0)
        rows = np.concatenate([batch.ids for batch in first_pass])
        self._set = SampleSet(replace(first_pass[0], ids=rows), grayscale)
        super().__init__(self._set, batch_size)
        self._batches, self._grayscale, self._device, self._on_draw = batches, grayscale, device, on_draw
        self._positions = {row: position for position, row in enumerate(rows.tolist())}
        self._passes, self._length = 0, len(first_pass)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:  # type: ignore[override]
        batches, self._passes = self._batches(self._passes), self._passes + 1
        for batch in batches:
            self._on_draw(batch, Fraction(1, len(batches)))
            labels = [int(self._set.targets[self._positions[row]]) for row in batch.ids.tolist()]
            yield model_inputs(batch.on(self._device), self._grayscale), torch.tensor(labels, device=self._device)
