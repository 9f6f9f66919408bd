"""A caller's data and forget set, as the engine takes them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from explorer.data import datasets, sample_files, small_table
from explorer.engine.samples import Samples
from explorer.errors import UserError, first_few
from explorer.spec import forget_parser, options
from explorer.spec.defaults import IN_MEMORY
from explorer.spec.forget import ForgetSet
from explorer.spec.identity import digest
from explorer.spec.recipes import Recipe

Data = tuple[ArrayLike, ArrayLike] | Dataset[Any]
Forget = str | ArrayLike
_LABEL_KEYS = ("label", "labels", "target", "targets", "y", "class", "cls")
_INPUT_KEYS = ("pixel_values", "image", "images", "img", "input", "inputs", "x", "data", "features")


def _pair(item: Any, name: str) -> tuple[Any, Any]:
    """Return the input and the label of a dataset's item, or of a dict of whole columns."""
    if not isinstance(item, Mapping):
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise UserError(f"'{name}' should be (inputs, labels), or a Dataset whose items are such pairs or dicts.")
        return item[0], item[1]
    labels = [key for key in item if str(key).lower() in _LABEL_KEYS]
    others = [key for key in item if key not in labels and isinstance(item[key], Tensor | np.ndarray | list)]
    inputs = [key for key in others if str(key).lower() in _INPUT_KEYS] or others
    if len(labels) != 1 or len(inputs) != 1:
        raise UserError(
            f"The items of '{name}' have the keys {first_few(list(item))}, which leaves open what the input and the "
            "label are. Call them 'input' and 'label', or return pairs."
        )
    return item[inputs[0]], item[labels[0]]


def _columns(data: Any, name: str) -> tuple[Tensor, Tensor]:
    if isinstance(data, DataLoader):
        raise UserError(f"'{name}' is a DataLoader, whose rows have no fixed order. Give its .dataset.")
    try:
        if isinstance(data, tuple | Mapping) or (isinstance(data, list) and len(data) == 2):
            inputs, labels = _pair(data, name)
            return torch.as_tensor(inputs).detach(), torch.as_tensor(labels).detach()
        items = data if isinstance(data, IterableDataset) else (data[row] for row in range(len(data)))
        inputs, labels = zip(*(map(torch.as_tensor, _pair(item, name)) for item in items), strict=True)
        return torch.stack(inputs).detach(), torch.stack(labels).detach()
    except (TypeError, RuntimeError) as error:
        raise UserError(f"'{name}' needs tensors of one shape that are ready for the model: {error}") from error


def to_samples(data: Data, name: str, dtype: torch.dtype) -> Samples:
    inputs, labels = _columns(data, name)
    labels = labels.squeeze(1) if labels.ndim == 2 else labels
    are_classes = labels.ndim == 1 and len(labels) > 0 and not labels.is_floating_point() and labels.min() >= 0
    if not are_classes or len(inputs) != len(labels):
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
    all_data, split = (
        Recipe(0, 0, 0),
        sample_files.TrainingSplit(len(train), range(len(train)), (), train.labels.tolist(), classes),
    )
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
