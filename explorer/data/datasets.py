"""Data sets on disk: one folder of arrays for each revision, and a note of which revision a name means."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from explorer.errors import UserError, some, unknown
from explorer.paths import atomic, home
from explorer.spec import catalog
from explorer.spec.recipes import Recipe

FORMAT = 1
PUBLISHED = "published"  # the revision of a built-in data set as it is embedded or downloaded


class Info(BaseModel):
    format: int = FORMAT
    name: str
    revision: str
    fingerprint: str | None = None  # None until the data is on this machine
    source: str
    classes: list[str]
    train_counts: list[int]
    test_counts: list[int]

    def counts(self, recipe: Recipe) -> tuple[list[int], list[int]]:
        """The training and test images of each class that a recipe uses."""
        train = [min(n, recipe.train_per_class or n) for n in self.train_counts[: recipe.classes]]
        test = [min(n, recipe.test_per_class or n) for n in self.test_counts[: recipe.classes]]
        return train, test

    def subset(self, recipe: Recipe) -> str | None:
        """What a recipe leaves out, in words."""
        train, test = self.counts(recipe)
        if (train, test) == (self.train_counts, self.test_counts):
            return None
        return (
            f"a subset: {sum(train):,} of {sum(self.train_counts):,} training and {sum(test):,} of "
            f"{sum(self.test_counts):,} test images, in {len(train)} of {len(self.classes)} classes"
        )


@dataclass
class Images:
    """A data set in memory. Images are uint8, shaped (n, side, side, 3)."""

    source: str
    classes: list[str]
    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    train_files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


_ARRAYS = ("train_images", "train_labels", "test_images", "test_labels")


def _folder(name: str, revision: str) -> Path:
    # A name is any text, so it is hashed rather than used as a path.
    return home("data") / f"{hashlib.sha256(name.encode()).hexdigest()[:12]}-{revision}"


def _read_info(path: Path) -> Info:
    fields = json.loads(path.read_bytes())
    if fields["format"] > FORMAT:
        raise UserError(f"{path} was written by a newer version of Unlearning Explorer. Upgrade to open it.")
    return Info(**fields)


def save(name: str, images: Images, revision: str | None = None) -> Info:
    """Keep a revision, named by its fingerprint unless `revision` is given."""
    content = hashlib.sha256(json.dumps([images.classes, images.train_images.shape]).encode())
    for array in _ARRAYS:
        content.update(np.ascontiguousarray(getattr(images, array)).data)
    fingerprint = content.hexdigest()[:12]
    info = Info(
        name=name,
        revision=revision or fingerprint,
        fingerprint=fingerprint,
        source=images.source,
        classes=images.classes,
        train_counts=np.bincount(images.train_labels, minlength=len(images.classes)).tolist(),
        test_counts=np.bincount(images.test_labels, minlength=len(images.classes)).tolist(),
    )
    folder = _folder(name, info.revision)
    if not present(name, info.revision):
        folder.mkdir(exist_ok=True)
        for array in _ARRAYS:
            with atomic(folder / f"{array}.npy") as scratch:
                np.save(scratch, getattr(images, array))
    for file, text in (("files.json", json.dumps(images.train_files)), ("info.json", info.model_dump_json())):
        with atomic(folder / file) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return info


def select(info: Info) -> None:
    """Make this revision the one that its name means."""
    with atomic(_folder(info.name, "current.json")) as scratch:
        scratch.write_text(info.model_dump_json(), encoding="utf-8")


def present(name: str, revision: str) -> bool:
    return (_folder(name, revision) / "info.json").exists()


def names() -> list[str]:
    added = sorted(_read_info(path).name for path in home("data").glob("*-current.json"))
    return list(dict.fromkeys([*catalog.DATASETS, *added]))


def describe(name: str, revision: str | None = None) -> Info:
    """A revision's classes and sizes, the current one by default. Built-in data need not be here yet."""
    if revision is None and (current := _folder(name, "current.json")).exists():
        return _read_info(current)
    revision = revision or PUBLISHED
    if present(name, revision):
        return _read_info(_folder(name, revision) / "info.json")
    if name not in names():
        raise unknown("data set", name, names())
    if name not in catalog.DATASETS or revision != PUBLISHED:
        raise UserError(f"That copy of '{name}' is not on this machine. Add it with: data add NAME PATH")
    known = catalog.DATASETS[name]
    return Info(
        name=name,
        revision=PUBLISHED,
        source=f"Hugging Face, {known.repository}" if known.repository else "scikit-learn",
        classes=list(known.classes),
        train_counts=list(known.train_counts),
        test_counts=list(known.test_counts),
    )


def load(name: str, revision: str) -> Images:
    info, folder = describe(name, revision), _folder(name, revision)
    try:
        arrays = {array: np.load(folder / f"{array}.npy", mmap_mode="c") for array in _ARRAYS}
    except (ValueError, EOFError) as error:
        raise UserError(f"The stored copy of '{name}' is damaged. Delete {folder} and add it again.") from error
    files = json.loads((folder / "files.json").read_bytes())
    return Images(info.source, info.classes, **arrays, train_files=files, skipped=[])


def usual_class(info: Info) -> int:
    """The catalog's class to forget, or else the first that has images in both splits."""
    usable = [
        index for index, counts in enumerate(zip(info.train_counts, info.test_counts, strict=True)) if all(counts)
    ]
    known = catalog.DATASETS.get(info.name)
    return known.forget_class if known and known.forget_class in usable else next(iter(usable), 0)


def class_index(info: Info, recipe: Recipe, wanted: object) -> int:
    """The index of a class given by name or index. Text is tried as a name first."""
    folded = [name.casefold() for name in info.classes]
    text = str(wanted).strip()
    if isinstance(wanted, str) and (text in info.classes or text.casefold() in folded):
        index = info.classes.index(text) if text in info.classes else folded.index(text.casefold())
    elif text.isdecimal() and len(text) < 10 and int(text) < len(info.classes):
        index = int(text)
    elif info.name == "tiny-imagenet" and info.fingerprint is None:
        raise UserError("Tiny ImageNet's class names come with its download. Until then give an index, 0 to 199.")
    else:
        raise unknown("class", wanted, info.classes)
    train, test = info.counts(recipe)
    if index >= len(train):
        raise UserError(f"This recipe uses only the first {len(train)} classes: {some(info.classes[: len(train)])}.")
    for split, counts in (("training", train), ("test", test)):
        if counts[index] in (0, sum(counts)):
            raise UserError(
                f"Forgetting '{info.classes[index]}' needs {split} images of it and of another class. "
                "Choose another class, or add the images."
            )
    return index
