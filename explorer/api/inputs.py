"""A caller's data and forget set, as the engine takes them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from explorer.data import datasets, sample_files, small_table
from explorer.engine.samples import Samples
from explorer.errors import UserError
from explorer.spec import forget_parser, options
from explorer.spec.defaults import IN_MEMORY
from explorer.spec.forget import ForgetSet
from explorer.spec.identity import digest
from explorer.spec.recipes import Recipe

Data = tuple[ArrayLike, ArrayLike] | Dataset[Any]
Forget = str | ArrayLike


def to_samples(data: Data, name: str, dtype: torch.dtype) -> Samples:
    if isinstance(data, Dataset):
        batches = list(DataLoader(data, 512, generator=torch.Generator()))
        data = torch.cat([batch[0] for batch in batches]), torch.cat([batch[1] for batch in batches])
    inputs, labels = (torch.as_tensor(part).detach() for part in data)
    if (
        labels.ndim != 1
        or len(inputs) != len(labels)
        or labels.is_floating_point()
        or not len(labels)
        or labels.min() < 0
    ):
        raise UserError(f"'{name}' needs inputs and as many labels, which are whole numbers from 0.")
    inputs = inputs.to(dtype) if inputs.is_floating_point() else inputs
    return Samples(inputs, labels.long().cpu().numpy(), np.arange(len(labels)), Tensor.contiguous)


def class_sizes(samples: Samples, classes: Sequence[str]) -> list[int]:
    return np.bincount(samples.labels, minlength=len(classes)).tolist()


def one_class(label: int, classes: list[str], train: Samples, test: Samples) -> ForgetSet:
    sizes = [class_sizes(split, classes) for split in (train, test)]
    if label >= len(classes) or any(counts[label] in (0, sum(counts)) for counts in sizes):
        raise UserError(f"Both splits need samples of class {label} and of another class.")
    return ForgetSet.parse(None, label)


def to_forget_set(wanted: Forget, classes: list[str], train: Samples, test: Samples) -> ForgetSet:
    """Read text as the `run` command does, or else rows of the training split."""
    info = datasets.Info(
        name=IN_MEMORY,
        revision=IN_MEMORY,
        source="",
        classes=classes,
        train_counts=class_sizes(train, classes),
        test_counts=class_sizes(test, classes),
    )
    all_data, split = Recipe(0, 0, 0), sample_files.TrainingSplit(len(train), range(len(train)))
    if isinstance(wanted, str) and forget_parser.names_a_file(info, wanted):
        rows = sample_files.read_sample_list(options.read_file(Path(), wanted.strip()[1:], small_table.MAX_MB), split)
    elif isinstance(wanted, str):
        return forget_parser.read(info, all_data, wanted)
    elif np.ndim(wanted) == 0:
        return forget_parser.read(info, all_data, np.asarray(wanted).item())
    elif (given := np.asarray(wanted)).ndim == 1 and (given.dtype.kind in "iub" or not len(given)):
        rows = sample_files.rows_from_entries([str(entry) for entry in given.tolist()], split)
    else:
        raise UserError("A list for 'forget' holds rows of the training split, as whole numbers, or is a mask.")
    return forget_parser.checked(info, all_data, ForgetSet(listed=digest(rows), rows=tuple(rows)))
