"""The built-in datasets, in the layouts in which they are published."""

import io
import json
import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from explorer.data import folders, image_files, layout, official_order
from explorer.data.datasets import Images
from explorer.errors import UserError
from explorer.spec import catalog
from explorer.steps import Steps, progress_span

OFFICIAL = "files in the official layout"  # their contents are not checked against the original archives


def digits() -> Images:
    """Return scikit-learn's digits, with every fourth image of each class held out."""
    from sklearn.datasets import load_digits  # takes a second to import, and is needed once

    bunch = load_digits()
    images = np.rint(bunch.images * 255 / 16).astype(np.uint8)[..., None].repeat(3, axis=3)
    labels = bunch.target.astype(np.int64)
    test = np.zeros(len(labels), bool)
    for label in range(10):
        test[np.flatnonzero(labels == label)[3::4]] = True
    return Images("scikit-learn", list("0123456789"), images[~test], labels[~test], images[test], labels[test])


class _ArraysOnly(pickle.Unpickler):
    """An unpickler for CIFAR-10's batches. A pickle can run any code; CIFAR-10's need only NumPy arrays."""

    def find_class(self, module: str, name: str) -> Any:
        rebuilds_array = module.startswith("numpy") and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if rebuilds_array or (module, name) == ("_codecs", "encode"):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def _cifar_batch(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        if path.suffix == ".bin":
            rows = np.fromfile(path, np.uint8).reshape(-1, 3073)
            values, labels = rows[:, 1:], rows[:, 0]
        else:
            batch = _ArraysOnly(io.BytesIO(path.read_bytes()), encoding="latin1").load()
            values, labels = batch["data"], batch["labels"]
        return values.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), np.asarray(labels, np.int64)
    except (pickle.UnpicklingError, EOFError, KeyError, ValueError, FileNotFoundError) as error:
        raise UserError(f"{path.name} is not a whole CIFAR-10 batch ({error}). Download it again.") from error


def cifar_batches(first: Path) -> Images:
    """Read the official Python or binary version, given its `data_batch_1`."""
    train = [_cifar_batch(first.with_stem(f"data_batch_{number}")) for number in range(1, 6)]
    images, labels = (np.concatenate(column) for column in zip(*train, strict=True))
    test_images, test_labels = _cifar_batch(first.with_stem("test_batch"))
    classes = list(catalog.DATASETS["cifar10"].classes)
    return Images(OFFICIAL, classes, images, labels, test_images, test_labels)


def _readable(ids: list[str], words: Path) -> list[str]:
    """Return WordNet ids as their first words; an id tells apart two classes that share a word."""
    lemmas = dict(line.split("\t", 1) for line in words.read_text("utf-8-sig").splitlines() if "\t" in line)
    names = [lemmas.get(wnid, wnid).split(",")[0] for wnid in ids]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} ({wnid})" for name, wnid in zip(names, ids, strict=True)]


def tiny_imagenet_folder(root: Path) -> Steps[Images]:
    """Read the official layout. Its `test` folder has no labels, so `val` is the test split."""
    ids = sorted((root / "wnids.txt").read_text("utf-8-sig").split())
    entries = [
        folders.Entry(file, wnid, False) for wnid in ids for file in layout.children(root / "train" / wnid / "images")
    ]
    rows = sorted(line.split() for line in (root / "val" / "val_annotations.txt").read_text("utf-8-sig").splitlines())
    entries += [folders.Entry(root / "val" / "images" / row[0], row[1], True) for row in rows if {*row[1:2]} & {*ids}]
    images = yield from folders.assemble(root, entries, OFFICIAL, [])
    images.classes = _readable(images.classes, root / "words.txt")
    return images


@contextmanager
def _expecting_the_layout() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, StopIteration, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"The downloaded files are not in the expected layout ({error!r}). "
            "Get the official files and add them with: data add NAME PATH"
        ) from error


def _parquet_split(files: list[Path], side: int) -> Steps[tuple[np.ndarray, np.ndarray]]:
    with _expecting_the_layout():
        table = pa.concat_tables(pq.read_table(file) for file in files)
        column = next(field.name for field in table.schema if pa.types.is_struct(field.type))
        encoded, labels = [io.BytesIO(cell["bytes"]) for cell in table[column].to_pylist()], table["label"].to_numpy()
    decoded = yield from image_files.decode(encoded, side)
    return decoded.images, np.delete(labels, list(decoded.faults)).astype(np.int64)


def _wordnet_ids(infos: Path) -> list[str]:
    """Read the classes from a `dataset_infos.json`, whose one entry is named after the repository's first owner."""
    with _expecting_the_layout():
        (entry,) = json.loads(infos.read_bytes()).values()
        return list(entry["features"]["label"]["names"])


def _with_class_names(images: Images) -> Images:
    words = metadata.distribution("timm").locate_file("timm/data/_info/imagenet_synset_to_lemma.txt")
    return replace(images, classes=_readable(images.classes, Path(str(words))))


class ParquetFiles(NamedTuple):
    train: list[Path]
    test: list[Path]
    class_names: Path | None


def parquet(name: str, files: ParquetFiles, stored_fingerprint: str | None = None) -> Steps[Images]:
    """Read Hugging Face's layout: a column of encoded images and a column `label`.

    They come in the official order, unless they restore a stored copy that has Hugging Face's own.
    """
    known = catalog.DATASETS[name]
    classes = _wordnet_ids(files.class_names) if files.class_names else list(known.classes)
    training = yield from progress_span(_parquet_split(files.train, known.size), "download", 0, 0.85)
    testing = yield from progress_span(_parquet_split(files.test, known.size), "download", 0.85, 1)
    images = Images(f"Hugging Face, {known.repository}", classes, *training, *testing)
    if stored_fingerprint and _with_class_names(images).fingerprint() == stored_fingerprint:
        return _with_class_names(images)
    if name == "cifar10":
        return official_order.cifar10(images)
    return _with_class_names(official_order.tiny_imagenet(images))
