"""A caller's data and forget set, as the engine takes them."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from explorer.data import datasets, sample_files, small_table
from explorer.engine.samples import Samples
from explorer.errors import UserError, first_few
from explorer.identity import digest
from explorer.parsing import forget_parser
from explorer.parsing.files import read_file
from explorer.spec.catalog import IN_MEMORY
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import Recipe
from explorer.tasks.images import contract

Data = tuple[ArrayLike, ArrayLike] | Dataset[Any]
Forget = str | ArrayLike | Set[int] | Subset[Any]
ClassNames = Iterable[object] | Mapping[Any, Any]
_LABEL_KEYS = ("label", "labels", "target", "targets", "y", "class", "cls")
_INPUT_KEYS = ("pixel_values", "image", "images", "img", "input", "inputs", "x", "data", "features")


def _parts(item: Any, name: str) -> tuple[Any, ...]:
    """Return the parts of a dataset's item, or of whole columns, without file names. Of a dict, two are chosen."""
    if not isinstance(item, Mapping):
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise UserError(f"'{name}' should be (inputs, labels), or a Dataset whose items are such pairs or dicts.")
        return tuple(part for part in item if not isinstance(part, str | PathLike) or len(item) == 2)
    labels = [key for key in item if str(key).lower() in _LABEL_KEYS]
    others = [key for key in item if key not in labels and isinstance(item[key], Tensor | np.ndarray | list)]
    inputs = [key for key in others if str(key).lower() in _INPUT_KEYS] or others
    if len(labels) != 1 or len(inputs) != 1:
        raise UserError(
            f"The items of '{name}' have the keys {first_few(list(item))}, which leaves open what the input and the "
            "label are. Call them 'input' and 'label', or return pairs."
        )
    return item[inputs[0]], item[labels[0]]


def _read(items: Iterable[Any], name: str) -> list[Tensor]:
    """Return a column for each part of some items."""
    columns = zip(*(map(torch.as_tensor, _parts(item, name)) for item in items), strict=True)
    return [torch.stack(column).detach() for column in columns]


def _columns(data: Any, name: str) -> list[Tensor]:
    if isinstance(data, DataLoader):
        raise UserError(f"'{name}' is a DataLoader, whose rows have no fixed order. Give its .dataset.")
    try:
        if isinstance(data, tuple | Mapping) or (isinstance(data, list) and len(data) == 2):
            parts = (part.to_numpy().copy() if hasattr(part, "to_numpy") else part for part in _parts(data, name))
            return [torch.as_tensor(part).detach() for part in parts]
        if isinstance(data, IterableDataset):
            columns = _read(data, name)
            rows = slice(contract.SAMPLES)
            again = _read(islice(data, contract.SAMPLES), name)
            contract.refuse_unsteady_samples(name, [column[rows] for column in columns], again)
            return columns
        checked = contract.spread_rows(len(data))
        contract.refuse_unsteady_samples(name, *(_read((data[row] for row in checked), name) for _ in range(2)))
        return _read((data[row] for row in range(len(data))), name)
    except UserError:
        raise
    except (TypeError, RuntimeError, ValueError) as error:
        raise UserError(f"'{name}' needs tensors of one shape that are ready for the model: {error}") from error


def _is_an_index(column: Tensor) -> bool:
    return column.ndim == 1 and not column.is_floating_point() and len(column.unique()) == len(column)


def to_samples(data: Data, name: str, dtype: torch.dtype) -> Samples:
    columns = _columns(data, name)
    if len(columns) > 2:
        columns = [column for column in columns if not _is_an_index(column)]
    if len(columns) != 2:
        raise UserError(
            f"The items of '{name}' have {len(columns)} parts besides any index or file name, which leaves open what "
            "the input and the label are. Return pairs of (input, label)."
        )
    inputs, labels = columns
    labels = labels.squeeze(1) if labels.ndim == 2 else labels
    are_classes = labels.ndim == 1 and len(labels) > 0 and (labels == labels.long()).all() and labels.min() >= 0
    if not are_classes or inputs.ndim == 0 or len(inputs) != len(labels):
        raise UserError(f"'{name}' needs inputs and as many labels, which are whole numbers from 0.")
    inputs = inputs.to(dtype) if inputs.is_floating_point() else inputs
    return Samples(inputs, labels.long().cpu().numpy(), np.arange(len(labels)), Tensor.contiguous)


def to_class_names(given: ClassNames) -> list[str]:
    """Read names in the order of their labels: from a sequence, or from a mapping in either direction."""
    if isinstance(given, set | frozenset):
        raise UserError("A set of class names has no order. Give a list, in the order of the labels.")
    pairs = list(getattr(given, "items", lambda: enumerate(given))())
    for by_label in ({str(key): name for key, name in pairs}, {str(label): name for name, label in pairs}):
        if by_label.keys() == set(map(str, range(len(pairs)))):
            return [str(by_label[str(label)]) for label in range(len(pairs))]
    raise UserError(f"The class names must be numbered from 0 to {len(pairs) - 1}, as labels are, each number once.")


def _within_root(dataset: Any) -> tuple[object, np.ndarray | None]:
    """Return the dataset beneath any Subsets, and the rows of it that they hold."""
    if not isinstance(dataset, Subset):
        return dataset, None
    (root, outer), rows = _within_root(dataset.dataset), torch.as_tensor(dataset.indices).long().cpu().numpy()
    return root, rows if outer is None else outer[rows]


def rows_of_subset(subset: Subset[Any], train: Data, samples: Samples) -> list[int]:
    """Return the rows of the training split that a Subset holds, having seen that they are the very same samples."""
    (root, rows), (train_root, train_rows) = _within_root(subset), _within_root(train)
    assert rows is not None
    if root is train_root and train_rows is not None:
        positions = {row: position for position, row in enumerate(train_rows.tolist())}
        rows = np.array([positions.get(row, -1) for row in rows.tolist()], int)
    if len(rows) == 0:
        return []
    own = to_samples(subset, "forget", samples.data.dtype)
    if rows.min() < 0 or rows.max() >= len(samples) or not torch.equal(own.data.cpu(), samples[rows].inputs().cpu()):
        raise UserError(
            "The indices of 'forget' are other samples in 'train'. Give a Subset of 'train', or rows of it."
        )
    return rows.tolist()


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
    all_data = Recipe(0, 0, 0)
    split = sample_files.TrainingSplit(len(train), range(len(train)), (), train.labels.tolist(), classes)
    if isinstance(wanted, Dataset | DataLoader) or (isinstance(wanted, tuple) and any(map(np.ndim, wanted))):
        raise UserError("'forget' holds samples, and not which they are. Give rows of 'train', or a Subset of it.")
    if isinstance(wanted, Tensor):
        wanted = wanted.cpu().numpy()
    if isinstance(wanted, Set):
        wanted = sorted(wanted)
    if isinstance(wanted, str) and forget_parser.names_a_file(info, wanted):
        rows = sample_files.read_sample_list(read_file(Path(), wanted.strip()[1:], small_table.MAX_MB), split)
    elif isinstance(wanted, str):
        return forget_parser.read(info, all_data, wanted)
    elif np.ndim(wanted) == 0:
        return forget_parser.read(info, all_data, np.asarray(wanted).item())
    elif (given := np.asarray(wanted)).ndim == 1 and (given.dtype.kind in "iub" or not len(given)):
        rows = sample_files.rows_from_entries([str(entry) for entry in given.tolist()], split)
    else:
        raise UserError("A list for 'forget' holds rows of the training split, as whole numbers, or is a mask.")
    return forget_parser.checked(info, all_data, ForgetSet(listed=digest(rows), rows=tuple(rows)))
