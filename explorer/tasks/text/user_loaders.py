"""The forget and retain sets as a user's method gets them: real DataLoaders of the batches that transformers takes."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from explorer.engine.models.adapter import BatchesOfPass, OnDraw
from explorer.engine.runtime.devices import CPU
from explorer.tasks.text.tokenizing import IGNORED, TextSamples, as_text

Item = dict[str, Tensor]  # input_ids, attention_mask and labels


class AnswerSet(Dataset[Item]):
    def __init__(self, samples: TextSamples) -> None:
        self._samples = samples.on(CPU)

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Item:
        return {name: rows[0] for name, rows in self._samples[np.array([int(index)])].as_dict().items()}


def collate(items: Sequence[Item]) -> Item:
    return {name: pad_sequence([item[name] for item in items], True, IGNORED * (name == "labels")) for name in items[0]}


class Loader(DataLoader[Item]):
    """Gives batches on the model's device. Its dataset is in the order of its first pass."""

    def __init__(self, batches: BatchesOfPass, batch_size: int, device: torch.device, on_draw: OnDraw) -> None:
        first_pass = batches(0)
        super().__init__(AnswerSet(as_text(reduce(add, first_pass))), batch_size, collate_fn=collate)
        self._batches, self._device, self._on_draw = batches, device, on_draw
        self._passes, self._length = 0, len(first_pass)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:  # type: ignore[override]
        batches, self._passes = self._batches(self._passes), self._passes + 1
        for batch in batches:
            self._on_draw(batch, Fraction(1, len(batches)))
            yield as_text(batch).on(self._device).as_dict()
