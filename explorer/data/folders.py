"""Image folders: `train/` with `test/`, `val/` or `valid/`, or plain class folders."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from explorer.data import pictures
from explorer.data.datasets import Images
from explorer.errors import UserError, some
from explorer.tasks import Task

MAX_IMAGES = 2_000_000
TEST_SHARE = 0.2
_TEST_NAMES = ("test", "val", "valid")
_LITTER = ("__macosx", "thumbs.db", "desktop.ini")


class Entry(NamedTuple):
    file: Path
    label: str
    test: bool


def text(name: str) -> str:
    """A file name in one spelling: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name)


def children(folder: Path) -> list[Path]:
    """What a folder holds, without what operating systems and notebooks leave in it."""
    kept = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in _LITTER)
    return sorted(kept, key=lambda path: text(path.name))


def subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def unwrapped(folder: Path) -> Path:
    """The folder that holds the data, inside any that only wrap it."""
    while len(inner := subfolders(folder)) == 1 and inner[0].name.lower() != "train" and subfolders(inner[0]):
        folder = inner[0]
    return folder


def _files(folder: Path) -> list[Path]:
    return [file for path in children(folder) for file in (_files(path) if path.is_dir() else [path])]


def _list_classes(folder: Path, test: bool, skipped: list[str]) -> list[Entry]:
    entries = []
    for path in children(folder):
        if not path.is_dir():
            skipped.append(f"{folder.name}/{path.name}: not in a class folder")
            continue
        files = _files(path)
        images = [file for file in files if file.suffix.lower() in Image.registered_extensions()]
        skipped += [f"{path.name}/{file.name}: not an image" for file in sorted(set(files) - set(images))]
        if not images:
            skipped.append(f"{folder.name}/{path.name}: a class with no images")
        entries += [Entry(file, text(path.name), test) for file in images]
    return entries


def read(root: Path) -> Task[Images]:
    splits = {path.name.lower(): path for path in subfolders(root)}
    tests = [splits[name] for name in _TEST_NAMES if name in splits and subfolders(splits[name])]
    skipped: list[str] = []
    if "train" in splits and subfolders(splits["train"]):  # without folders of its own, it is the class "train"
        entries = _list_classes(splits["train"], False, skipped)
        entries += _list_classes(tests[0], True, skipped) if tests else []
        unused = [path for path in splits.values() if path not in (splits["train"], *tests[:1])]
        skipped += [f"{path.name}: a folder that is neither the training nor the test split" for path in unused]
    elif tests:
        raise UserError(f"There is a '{tests[0].name}' folder of classes but no 'train' folder of them beside it.")
    else:
        entries = _list_classes(root, False, skipped)
    if len(entries) > MAX_IMAGES:
        raise UserError(f"There are {len(entries):,} images; the limit is {MAX_IMAGES:,}.")
    lossy = any(entry.file.suffix.lower() in (".jpg", ".jpeg") for entry in entries)
    source = "a folder of JPEG images" if lossy else "a folder of images"
    return (yield from assemble(root, entries, source, skipped))


def _held_out(labels: np.ndarray) -> np.ndarray:
    """A seeded fifth of each class, leaving at least one image on each side where there are two."""
    test = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.random.RandomState(0).permutation(np.flatnonzero(labels == label))
        test[members[: min(len(members) - 1, max(1, round(len(members) * TEST_SHARE)))]] = True
    return test


def assemble(root: Path, entries: list[Entry], source: str, skipped: list[str]) -> Task[Images]:
    """Decode labelled files. Classes are numbered once, over both splits."""
    files = [entry.file for entry in entries]
    images, readable = yield from pictures.decode(files, pictures.usual_side(files))
    skipped += [f"{files[index].relative_to(root).as_posix()}: broken or empty" for index in np.flatnonzero(~readable)]
    kept = [entries[index] for index in np.flatnonzero(readable)]
    classes, labels = np.unique([entry.label for entry in kept], return_inverse=True)
    skipped += [f"{name}: a class with no readable images" for name in sorted({e.label for e in entries} - {*classes})]
    if len(classes) < 2:
        raise UserError(
            f"Found images of {len(classes)} class(es); at least two are needed, each in a folder of its own."
            + (f" Skipped: {some(skipped)}." if skipped else "")
        )
    test = np.array([entry.test for entry in kept])
    test = test if test.any() else _held_out(labels)
    names = [text(kept[index].file.relative_to(root).as_posix()) for index in np.flatnonzero(~test)]
    labels = labels.astype(np.int64)
    return Images(source, classes.tolist(), images[~test], labels[~test], images[test], labels[test], names, skipped)
