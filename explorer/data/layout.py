"""Which folders are classes, and which are splits. Folders that each hold the same class folders are splits."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from explorer.errors import UserError, first_few

_LITTER = ("__macosx", "thumbs.db", "desktop.ini")
_ROLES = {"train": r"train(ing)?", "test": r"test(ing)?", "val": r"val(id|idate|idation)?|dev|eval(uation)?"}
_RENAME = "Name one 'train' and one 'test', each with a folder for each class."


@dataclass
class Layout:
    """The class folders of each split, each with the name of its class."""

    train: dict[Path, str]
    test: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def text(name: str) -> str:
    """Return a file name in one spelling: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name)


def children(folder: Path) -> list[Path]:
    """Return what a folder holds, without what operating systems and notebooks leave in it."""
    kept = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in _LITTER)
    return sorted(kept, key=lambda path: text(path.name))


def subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def unwrapped(folder: Path) -> Path:
    """Return the folder that holds the data, inside any that only wrap it."""
    while len(inner := subfolders(folder)) == 1 and inner[0].name.lower() != "train" and subfolders(inner[0]):
        folder = inner[0]
    return folder


def files(folder: Path) -> list[Path]:
    """Return a folder's files at any depth. A link back to a folder above is not followed."""
    inner = (
        path for path in children(folder) if not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve()))
    )
    return [file for path in inner for file in (files(path) if path.is_dir() else [path])]


def _role(folder: Path) -> str | None:
    """Return what a word of its name says that a folder is, as in 'seg_train', 'TestSet' and 'val2017'."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", folder.name)]
    said = [role for role, stem in _ROLES.items() if any(re.fullmatch(f"({stem})(set|data)?", word) for word in words)]
    return said[0] if len(said) == 1 else None


def _classes(split: Path) -> dict[Path, str]:
    return {path: text(path.name) for path in subfolders(split)}


def _folded(split: Path) -> set[str]:
    return {name.casefold() for name in _classes(split).values()}


def _names(folders: list[Path]) -> str:
    return first_few([f"'{folder.name}'" for folder in folders], 4)


def _loose(folder: Path) -> list[str]:
    return [f"{folder.name}/{path.name}: not in a class folder" for path in children(folder) if not path.is_dir()]


def _only(candidates: list[Path], what: str) -> Path:
    """Return the one candidate, or the one among them with the plain name."""
    plain = [path for path in candidates if path.name.lower() in ("train", "test", "val", "valid")]
    if len(candidates) > 1 and not plain:
        raise UserError(f"Any of {_names(candidates)} could be the {what} split. {_RENAME}")
    return (plain or candidates)[0]


def _splits(train: Path, others: list[Path]) -> Layout:
    inside = unwrapped(train)
    layout, known = Layout(_classes(inside), skipped=_loose(inside)), _folded(inside)
    # A split may sit in a folder of its own name, and one class in a split is not such a wrapper.
    labelled = {path: folder for path in others for folder in (unwrapped(path), path) if _folded(folder) & known}
    by_role = ([path for path in labelled if _role(path) == role] for role in ("test", "val", None))
    test = next((_only(candidates, "test") for candidates in by_role if candidates), None)
    if test:
        spelt = {name.casefold(): name for name in layout.train.values()}
        for path, name in _classes(labelled[test]).items():
            layout.test[path] = name if name in layout.train.values() else spelt.get(name.casefold(), name)
        layout.test = dict(sorted(layout.test.items(), key=lambda item: item[1]))
        layout.skipped += _loose(labelled[test])
    layout.notes.append(f"Took '{train.name}' for training" + (f" and '{test.name}' for testing." if test else "."))
    for path in (path for path in others if path != test):
        if path in labelled or not _role(path):
            layout.skipped.append(f"{path.name}: a folder that is neither the training nor the test split")
        elif test is None and len(subfolders(unwrapped(path))) > 1:
            raise UserError(f"'{path.name}' and '{train.name}' have no class in common. Name their classes alike.")
        else:
            layout.skipped.append(
                f"{path.name}: it has no labels, since none of its folders is a class of {train.name}"
            )
    return layout


def _splits_in_classes(folders: list[Path]) -> Layout:
    """Read a layout as in cat/train, cat/test, dog/train and dog/test."""
    inner = {path.name: path for folder in folders for path in subfolders(folder)}
    roles = {role: [path for path in inner.values() if _role(path) == role] for role in _ROLES}
    train, test = _only(roles["train"], "training").name, _only(roles["test"] or roles["val"], "test").name
    parts = ({path / name: text(path.name) for path in folders if (path / name).is_dir()} for name in (train, test))
    skipped = [f"*/{name}: neither the training nor the test split" for name in inner if name not in (train, test)]
    notes = [f"Took each class's '{train}' for training and its '{test}' for testing."]
    return Layout(next(parts), next(parts), notes, skipped + [line for folder in folders for line in _loose(folder)])


def find(root: Path) -> Layout:
    folders = subfolders(root)
    inner = {folder: _folded(unwrapped(folder)) for folder in folders}
    shared = {name for name, count in Counter(name for names in inner.values() for name in names).items() if count > 1}
    alike = [folder for folder in folders if len(inner[folder] & shared) >= max(2, len(inner[folder]) / 2)]
    named = [folder for folder in folders if _role(folder)]
    inner_roles = {_role(path) for folder in folders for path in subfolders(unwrapped(folder))}
    if alike == folders and {"train"} < inner_roles <= {*_ROLES}:
        return _splits_in_classes(folders)
    # Without folders of its own, "train" is a class; and so is "toy train", unless something else speaks for a split.
    trains = [folder for folder in named if _role(folder) == "train" and inner[folder]]
    trains = [folder for folder in trains if folder.name.lower() == "train" or folder in alike or len(named) > 1]
    if trains:
        train = _only(trains, "training")
        return _splits(train, [folder for folder in folders if folder != train])
    if tests := [folder for folder in named if _role(folder) != "train" and len(inner[folder]) > 1]:
        raise UserError(f"There is a '{tests[0].name}' folder of classes but no 'train' folder of them beside it.")
    if alike:
        raise UserError(
            f"{_names(alike)} hold the same folders, so they could be splits or classes. If they are splits: "
            f"{_RENAME.lower()} If they are classes, put their images straight into them."
        )
    if named == folders and {"train"} < {_role(folder) for folder in named}:
        raise UserError(f"{_names(named)} look like splits, but hold no class folders. Sort their images by class.")
    return Layout(_classes(root), skipped=_loose(root))
