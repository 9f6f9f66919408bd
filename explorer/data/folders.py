"""Reading a folder of labelled images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from explorer.data import image_files, layout
from explorer.data.datasets import Images
from explorer.errors import UserError, first_few
from explorer.steps import Steps

MAX_IMAGES = 2_000_000
TEST_SHARE = 0.2


class Entry(NamedTuple):
    file: Path
    label: str
    test: bool


def _legible(name: str) -> str:
    return name.encode(errors="replace").decode()


def _entries(classes: dict[Path, str], test: bool, skipped: list[str]) -> list[Entry]:
    entries = []
    for folder, name in classes.items():
        if name != _legible(name):
            raise UserError(f"The name of the class folder '{_legible(name)}' is not UTF-8. Rename it.")
        files = layout.files(folder)
        images = [file for file in files if file.suffix.lower() in Image.registered_extensions()]
        skipped += [f"{folder.name}/{file.name}: not an image" for file in sorted(set(files) - set(images))]
        if not images:
            skipped.append(f"{folder.parent.name}/{folder.name}: a class with no images")
        entries += [Entry(file, name, test) for file in images]
    return entries


def read(root: Path) -> Steps[Images]:
    splits = layout.find(root)
    entries = _entries(splits.train, False, splits.skipped) + _entries(splits.test, True, splits.skipped)
    if len(entries) > MAX_IMAGES:
        raise UserError(f"There are {len(entries):,} images; the limit is {MAX_IMAGES:,}.")
    lossy = any(entry.file.suffix.lower() in (".jpg", ".jpeg") for entry in entries)
    source = "a folder of JPEG images" if lossy else "a folder of images"
    images = yield from assemble(root, entries, source, splits.skipped)
    images.notes[:0] = splits.notes
    return images


def held_out(labels: np.ndarray) -> np.ndarray:
    """Return a mask of a seeded fifth of each class, leaving at least one image on each side where there are two."""
    test = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.random.RandomState(0).permutation(np.flatnonzero(labels == label))
        test[members[: min(len(members) - 1, max(1, round(len(members) * TEST_SHARE)))]] = True
    return test


def assemble(root: Path, entries: list[Entry], source: str, skipped: list[str]) -> Steps[Images]:
    """Decode labelled files. Classes are numbered once, over both splits."""
    files = [entry.file for entry in entries]
    decoded = yield from image_files.decode(files, image_files.usual_side(files))
    skipped += [f"{files[index].relative_to(root).as_posix()}: {why}" for index, why in decoded.faults.items()]
    kept = [entry for index, entry in enumerate(entries) if index not in decoded.faults]
    classes, labels = np.unique([entry.label for entry in kept], return_inverse=True)
    skipped += [f"{name}: a class with no readable images" for name in sorted({e.label for e in entries} - {*classes})]
    if len(classes) < 2:
        raise UserError(
            f"Found images of {len(classes)} class(es); at least two are needed, each in a folder of its own."
            + (f" Skipped: {first_few(skipped)}." if skipped else "")
        )
    test = np.array([entry.test for entry in kept])
    notes = [f"Scaled the {scale}." for scale in decoded.scales]
    if not test.any():
        test = held_out(labels)
        notes.append("There is no labelled test split, so a fifth of each class is held out.")
    paths = (kept[index].file.relative_to(root).as_posix() for index in np.flatnonzero(~test))
    names, images, labels = [_legible(layout.text(path)) for path in paths], decoded.images, labels.astype(np.int64)
    source = ", ".join([source, *(f"scaling the {scale}" for scale in decoded.scales)])
    splits = images[~test], labels[~test], images[test], labels[test]
    return Images(source, classes.tolist(), *splits, names, skipped, notes)
