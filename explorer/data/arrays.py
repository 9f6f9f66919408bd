"""Images that are saved as arrays: MNIST's IDX files, or NumPy's. Their rows and class numbers are kept."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from explorer.data import folders, image_files, layout
from explorer.data.datasets import Images
from explorer.errors import UserError, first_few

MAX_UNPACKED_GB = 20
MAX_CLASSES = 100_000
_IDX_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_FILE = re.compile(r"(?i)(.+?)(\.np[yz]|([-.]idx\d(-?u?byte|-int)?|\.idx|-ubyte)(\.gz)?)")
_BROKEN_PACKING = struct.error, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile
_UNREADABLE = ValueError, EOFError, TypeError, MemoryError, *_BROKEN_PACKING
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")
_SPLITS = ("train", "test", "validation")
_WORDS = {
    "images": ("x", "image", "images", "img", "imgs", "data", "inputs", "features"),
    "labels": ("y", "label", "labels", "target", "targets"),
    "train": ("train", "training"),
    "test": ("test", "testing", "t10k"),
    "validation": ("val", "valid", "validation"),
}


def _words(name: str) -> list[str]:
    """Split a name such as x_train, trainX, Xtrain or train-images."""
    return re.findall(r"t10k|train(?:ing)?|test(?:ing)?|[xy](?=train|test|val)|[a-z0-9]+", name.lower())


def _meaning(name: str, options: tuple[str, ...]) -> str | None:
    return next((option for word in reversed(_words(name)) for option in options if word in _WORDS[option]), None)


def _stem(file: Path) -> str | None:
    return named[1] if (named := _FILE.fullmatch(file.name)) and file.is_file() else None


def _family(file: Path) -> tuple[str, ...]:
    """Return what the files of one dataset share in their names."""
    return tuple(word for word in _words(_stem(file) or "") if not any(word in words for words in _WORDS.values()))


def files_at(path: Path) -> list[Path]:
    """Return the files of arrays in a folder without classes as subfolders, or a file and its siblings."""
    if path.is_dir():
        inner, files = layout.subfolders(path), list(filter(_stem, layout.children(path)))
        return files_at(inner[0]) if len(inner) == 1 and not files else [] if inner else files
    if not (stem := _stem(path)):
        return []
    if zipfile.is_zipfile(path) and not _meaning(stem, _SPLITS):  # the whole dataset, and not one part of it
        return [path]
    return [file for file in layout.children(path.parent) if _stem(file) and _family(file) == _family(path)]


def _refuse_past_the_limit(file: Path, size: float) -> None:
    if size > MAX_UNPACKED_GB * 1e9:
        raise UserError(f"{file.name} unpacks to more than the limit of {MAX_UNPACKED_GB} GB.")


def _read_idx(file: Path) -> np.ndarray:
    with file.open("rb") as raw:
        is_packed = raw.read(2) == b"\x1f\x8b"  # a browser may have unpacked it, and kept its name
    with gzip.open(file) if is_packed else file.open("rb") as stream:
        zero, kind, dimensions = struct.unpack(">HBB", stream.read(4))
        if zero or kind not in _IDX_TYPES:
            raise ValueError("it does not start as an IDX file does")
        shape, dtype = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions)), np.dtype(_IDX_TYPES[kind])
        _refuse_past_the_limit(file, size := math.prod(shape) * dtype.itemsize)
        return np.frombuffer(stream.read(size), dtype).reshape(shape)


def _read_file(file: Path, is_alone: bool) -> dict[str, np.ndarray]:
    """Return a file's arrays. Where a dataset has several files, each name starts with its file's."""
    stem = str(_stem(file))
    try:
        if file.suffix.lower() != ".npz":
            return {stem: np.load(file, mmap_mode="r") if file.suffix.lower() == ".npy" else _read_idx(file)}
        with np.load(file) as archive:
            _refuse_past_the_limit(file, sum(member.file_size for member in archive.zip.infolist()))
            return {name if is_alone or name in _CLASS_NAMES else f"{stem} {name}": archive[name] for name in archive}
    except UserError:
        raise
    except _UNREADABLE as error:
        raise UserError(
            f"{file.name} is damaged or incomplete, or holds Python objects ({str(error)[:100]}). It should hold plain "
            "arrays of numbers or text."
        ) from error


def _splits(arrays: Mapping[str, np.ndarray]) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return the names of each split's images and labels, and the names of the arrays that are left over."""
    splits: dict[str, dict[str, str]] = {}
    left_over = []
    for name, array in arrays.items():
        role = _meaning(name.rpartition(" ")[2], ("images", "labels")) or _meaning(name, ("images", "labels"))
        if role is None and re.search(r"arr_[01]$", name) and not any(other.endswith("arr_2") for other in arrays):
            role = "images" if array.ndim > 2 else "labels"  # saved without names, as np.savez(file, x, y) does
        if role is None:
            left_over.append(name)
        elif (other := splits.setdefault(_meaning(name, _SPLITS) or "train", {}).setdefault(role, name)) != name:
            raise UserError(
                f"'{other}' and '{name}' could each be the {role} of one split. Keep one, or give one file."
            )
    if "train" not in splits or any(len(parts) < 2 for parts in splits.values()):
        raise UserError(
            f"The images and labels of a split cannot be paired among: {first_few(list(arrays))}. Name them x_train, "
            "y_train, x_test and y_test, or keep the files of images and of labels in one folder."
        )
    return splits, left_over


def _pictures(name: str, array: np.ndarray) -> np.ndarray:
    """Return images as (count, height, width) or (count, height, width, 3 or 4)."""
    if array.ndim == 2 and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1]:
        array = array.reshape(-1, side, side)
    if array.ndim == 4 and array.shape[3] not in (1, 3, 4) and array.shape[1] in (1, 3, 4):
        array = array.transpose(0, 2, 3, 1)
    has_shape = array.ndim == 3 or (array.ndim == 4 and array.shape[3] in (1, 3, 4))
    if not (has_shape and array.size and array.dtype.kind in "buif"):
        raise UserError(
            f"'{name}' has the shape {array.shape} and the type {array.dtype}. Images are numbers of the shape "
            "(count, height, width), with any channels first or last."
        )
    if not np.isfinite(array).all():
        raise UserError(f"'{name}' has values that are not finite. Replace them, or drop their images.")
    return array[..., 0] if array.shape[3:] == (1,) else array


def _labels(name: str, array: np.ndarray, count: int) -> np.ndarray:
    is_one_hot = array.ndim == 2 and array.shape[1] > 1 and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all()
    labels = array.argmax(1) if is_one_hot else array.reshape(-1) if array.shape[1:] == (1,) else array
    if labels.shape != (count,):
        raise UserError(
            f"'{name}' has the shape {array.shape}, but should have one label for each of {count:,} images."
        )
    if labels.dtype.kind in "SU":
        return np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    if labels.dtype.kind not in "buif" or not np.isin(labels, np.arange(MAX_CLASSES)).all():
        raise UserError(f"The labels in '{name}' should be names, or whole numbers from 0 to {MAX_CLASSES - 1:,}.")
    return labels.astype(np.int64)


def _classes(labels: np.ndarray, given: np.ndarray | None) -> tuple[list[str], np.ndarray]:
    """Return the classes' names, and each label as a number. Numbers stay as they are, and names are sorted."""
    if len(distinct := np.unique(labels)) < 2:
        raise UserError("The labels name only one class; at least two are needed.")
    if labels.dtype.kind == "U":
        return distinct.tolist(), np.searchsorted(distinct, labels)
    names = list(map(str, range(labels.max() + 1))) if given is None else given.astype(str).ravel().tolist()
    if len({*names}) < max(len(names), labels.max() + 1):
        raise UserError(f"The labels go up to {labels.max()}, but the file has {len({*names})} different class names.")
    return names, labels


def _held_out(labels: np.ndarray) -> tuple[np.ndarray, str]:
    """Choose a test split where there is none: the last fifth, unless that is no fair sample of the classes."""
    last = np.arange(len(labels)) >= round(len(labels) * (1 - folders.TEST_SHARE))
    shares = [last[labels == label].mean() for label in np.unique(labels)]
    if min(shares) >= folders.TEST_SHARE / 4 and max(shares) <= 2.5 * folders.TEST_SHARE:
        return last, "There is no test split, so the last fifth of the rows is held out."
    return folders.held_out(labels), (
        "There is no test split and the rows are grouped by class, so a fifth of each class is held out and the others "
        "are numbered anew. To keep your row numbers, save a test split too."
    )


def read(files: list[Path]) -> Images:
    # torchvision keeps each file both packed and unpacked.
    distinct = {(_stem(file), file.suffix.lower() in (".npy", ".npz")): file for file in files}.values()
    arrays = {name: array for file in distinct for name, array in _read_file(file, len(distinct) == 1).items()}
    given = next((arrays.pop(name) for name in _CLASS_NAMES if name in arrays), None)
    splits, left_over = _splits(arrays)
    used = [splits["train"], *[splits[name] for name in ("test", "validation") if name in splits][:1]]
    left_over += [name for parts in splits.values() if parts not in used for name in parts.values()]
    pictures = [_pictures(parts["images"], arrays[parts["images"]]) for parts in used]
    if (count := sum(map(len, pictures))) > folders.MAX_IMAGES:
        raise UserError(f"There are {count:,} images; the limit is {folders.MAX_IMAGES:,}.")
    each_split = [
        _labels(parts["labels"], arrays[parts["labels"]], len(own)) for parts, own in zip(used, pictures, strict=True)
    ]
    classes, labels = _classes(np.concatenate(each_split), given)
    images, scales = image_files.from_arrays(pictures)
    notes = [
        f"Took '{parts['images']}' and '{parts['labels']}' for the {role} split."
        for role, parts in zip(("training", "test"), used, strict=False)
    ]
    test = np.arange(count) >= len(pictures[0])
    if len(used) == 1:
        test, note = _held_out(labels)
        notes.append(note)
    source = ", ".join(["arrays", *(f"scaling the {scale}" for scale in scales)])
    notes += [f"Scaled the {scale}." for scale in scales]
    skipped = [f"the array '{name}'" for name in left_over]
    return Images(source, classes, images[~test], labels[~test], images[test], labels[test], [], skipped, notes)
