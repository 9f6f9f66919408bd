"""Datasets on disk: one folder for each revision, and a note of which revision a name means."""

import hashlib
import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter

from explorer.data import facts
from explorer.data.questions import Questions
from explorer.errors import UserError, unknown
from explorer.paths import atomic, home
from explorer.pieces.task_kinds import IMAGES, TEXT, TaskKind, task_named
from explorer.spec import catalog
from explorer.spec.recipes import Recipe

FORMAT = 1
PUBLISHED = "published"  # the revision of a built-in dataset as it is embedded or downloaded


class Info(BaseModel):
    format: int = FORMAT
    name: str
    revision: str
    fingerprint: str | None = None  # None until the data is on this machine
    source: str
    classes: list[str]
    train_counts: list[int]
    test_counts: list[int]  # text is tested on the answers that it was trained on
    task_name: str = IMAGES.name

    @property
    def task(self) -> TaskKind:
        return task_named(self.task_name)

    def counts(self, recipe: Recipe) -> tuple[list[int], list[int]]:
        """Return the training and test images of each class that a recipe uses."""
        train = [min(n, recipe.train_per_class or n) for n in self.train_counts[: recipe.classes]]
        test = [min(n, recipe.test_per_class or n) for n in self.test_counts[: recipe.classes]]
        return train, test

    def subset(self, recipe: Recipe) -> str | None:
        """Return what a recipe leaves out, in words."""
        train, test = self.counts(recipe)
        if (train, test) == (self.train_counts, self.test_counts):
            return None
        if not self.task.has_test_split:
            return f"a subset: {sum(train):,} answers about {len(train)} of {len(self.classes)} subjects"
        return (
            f"a subset: {sum(train):,} of {sum(self.train_counts):,} training and {sum(test):,} of "
            f"{sum(self.test_counts):,} test images, in {len(train)} of {len(self.classes)} classes"
        )


@dataclass
class Images:
    """A dataset in memory. Images are uint8, shaped (n, side, side, 3)."""

    source: str
    classes: list[str]
    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    train_files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how the files were understood

    def fingerprint(self) -> str:
        content = hashlib.sha256(json.dumps([self.classes, self.train_images.shape]).encode())
        for array in _ARRAYS:
            content.update(np.ascontiguousarray(getattr(self, array)).data)
        return content.hexdigest()[:12]


_ARRAYS = ("train_images", "train_labels", "test_images", "test_labels")
_QUESTIONS_FILE = f"questions-v{FORMAT}.json"
_AS_JSON = TypeAdapter(Questions)
Dataset = Images | Questions


def _folder(name: str, revision: str) -> Path:
    # A name is any text, so it is hashed rather than used as a path.
    return home("data") / f"{hashlib.sha256(name.encode()).hexdigest()[:12]}-{revision}"


def _read_info(path: Path) -> Info | None:
    """Read a dataset's description, or return None if the file is missing or damaged."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] <= FORMAT:
            return Info(**fields)
    except (FileNotFoundError, ValueError):
        return None
    raise UserError(f"{path} was written by a newer version of Unlearning Explorer. Upgrade to open it.")


@lru_cache(2)
def _read_questions(path: Path, _modified: int) -> Questions:
    return _AS_JSON.validate_json(path.read_bytes())


def _stored(name: str, revision: str) -> Dataset | None:
    """Load a stored revision, or return None unless every file is there and whole."""
    folder = _folder(name, revision)
    info = _read_info(folder / "info.json")
    with suppress(FileNotFoundError, ValueError, EOFError):
        if info and (folder / _QUESTIONS_FILE).exists():
            return _read_questions(folder / _QUESTIONS_FILE, (folder / _QUESTIONS_FILE).stat().st_mtime_ns)
        arrays = {array: np.load(folder / f"{array}.npy", mmap_mode="c") for array in _ARRAYS}
        files = json.loads((folder / "files.json").read_bytes())
        return Images(info.source, info.classes, **arrays, train_files=files) if info else None
    return None


def _info_of(name: str, data: Dataset, revision: str | None) -> Info:
    fingerprint, test_labels = data.fingerprint(), data.test_labels if isinstance(data, Images) else data.train_labels
    return Info(
        name=name,
        revision=revision or fingerprint,
        fingerprint=fingerprint,
        source=data.source,
        classes=data.classes,
        train_counts=np.bincount(data.train_labels, minlength=len(data.classes)).tolist(),
        test_counts=np.bincount(test_labels, minlength=len(data.classes)).tolist(),
        task_name=(IMAGES if isinstance(data, Images) else TEXT).name,
    )


def save(name: str, data: Dataset, revision: str | None = None) -> Info:
    """Keep a revision, named by its fingerprint unless `revision` is given."""
    info = _info_of(name, data, revision)
    (folder := _folder(name, info.revision)).mkdir(exist_ok=True)
    if isinstance(data, Questions):
        files = {_QUESTIONS_FILE: _AS_JSON.dump_json(data).decode()}
    else:
        files = {"files.json": json.dumps(data.train_files)}
        for array in () if present(name, info.revision) else _ARRAYS:
            with atomic(folder / f"{array}.npy") as scratch:
                np.save(scratch, getattr(data, array))
    for file, text in (files | {"info.json": info.model_dump_json()}).items():
        with atomic(folder / file) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return info


def select(info: Info) -> None:
    """Make this revision the one that its name means."""
    with atomic(_folder(info.name, "current.json")) as scratch:
        scratch.write_text(info.model_dump_json(), encoding="utf-8")


def present(name: str, revision: str) -> bool:
    return _stored(name, revision) is not None


def paths(name: str) -> list[Path]:
    """Return all that is stored of a dataset."""
    return list(home("data").glob(_folder(name, "*").name))


def scratch_folder(name: str) -> tempfile.TemporaryDirectory[str]:
    """Return a folder to unpack a dataset in. It is among the dataset's `paths`, in case its process is killed."""
    return tempfile.TemporaryDirectory(dir=home("data"), prefix=_folder(name, "unpacked-").name)


def names() -> list[str]:
    added = sorted(info.name for info in map(_read_info, home("data").glob("*-current.json")) if info)
    return list(dict.fromkeys([*catalog.DATASETS, *added]))


def describe(name: str, revision: str | None = None) -> Info:
    """Return a revision's classes and sizes, the current one by default. Built-in data need not be here yet."""
    current = _read_info(_folder(name, "current.json"))
    if current and revision in (None, current.revision):
        return current
    revision = revision or PUBLISHED
    if kept := _read_info(_folder(name, revision) / "info.json"):
        return kept
    if name not in names():
        raise unknown("dataset", name, names())
    if name not in catalog.DATASETS or revision != PUBLISHED:
        raise UserError(f"That copy of '{name}' is not on this machine. Add it with: data add NAME PATH")
    if name == "facts":
        return _info_of(name, facts.generate(), PUBLISHED)
    known = catalog.DATASETS[name]
    return Info(
        name=name,
        revision=PUBLISHED,
        source=f"Hugging Face, {known.repository}" if known.repository else "scikit-learn",
        classes=list(known.classes),
        train_counts=list(known.train_counts),
        test_counts=list(known.test_counts),
        task_name=known.tasks[0].name,
    )


def load(name: str, revision: str) -> Dataset:
    if (images := _stored(name, revision)) is None:
        raise UserError(
            f"Files of the stored copy of '{name}' are missing or damaged. Its runs are intact. "
            f"To restore it, add the same files again: data add {name} PATH"
        )
    return images
