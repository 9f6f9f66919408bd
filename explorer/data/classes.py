"""Which class is meant. A name means the same wherever it is written, and `index:N` always counts from 0."""

import re
import unicodedata

from explorer.data.datasets import Info
from explorer.errors import UserError, first_few, unknown
from explorer.spec import catalog
from explorer.spec.recipes import Recipe

INDEX = "index:"
_NUMERAL = r"[0-9]{1,18}"


class Unquoted(int):
    """An integer in a file, which its writer may have meant as a name."""


def default_class(info: Info) -> int:
    """Return the catalog's class to forget, or else the first that has images in both splits."""
    by_class = zip(info.train_counts, info.test_counts, strict=True)
    usable = [index for index, counts in enumerate(by_class) if all(counts)]
    known = catalog.DATASETS.get(info.name)
    return known.forget_class if known and known.forget_class in usable else next(iter(usable), 0)


def _namesakes(names: list[str], number: int) -> list[int]:
    """Return the classes whose names read as this number, such as '7' and '007'."""
    return [index for index, name in enumerate(names) if re.fullmatch(_NUMERAL, name) and int(name) == number]


def _candidates(names: list[str], wanted: object) -> list[int]:
    text = unicodedata.normalize("NFC", str(wanted).strip())
    if isinstance(wanted, str):
        if wanted in names or text in names:
            return [names.index(wanted if wanted in names else text)]
        if alike := [index for index, name in enumerate(names) if name.strip().casefold() == text.casefold()]:
            return alike
    if not (numeral := re.fullmatch(f"({INDEX})? ?({_NUMERAL})", text.lower())):
        return []
    number = int(numeral[2])
    counted = [number] if number < len(names) else []
    only_an_index = numeral[1] or not isinstance(wanted, str | Unquoted)
    return counted if only_an_index else list(dict.fromkeys(_namesakes(names, number) + counted))


def exists(info: Info, text: str) -> bool:
    return bool(_candidates(info.classes, text))


def unambiguous_index(info: Info, index: int) -> str:
    """Return an index as text that can mean no other class."""
    return f"{INDEX}{index}" if set(_namesakes(info.classes, index)) - {index} else str(index)


def index(info: Info, recipe: Recipe, wanted: object) -> int:
    """Return the index of a class given by name or index, if the recipe can forget it.

    Text is tried as a name first.
    """
    candidates, words = _candidates(info.classes, wanted), info.task.words
    if len(candidates) > 1:
        ways = [
            f'"{info.classes[candidate]}" or "{INDEX}{candidate}" for the class named {info.classes[candidate]}'
            for candidate in candidates
        ]
        raise UserError(f"The class {wanted} is ambiguous in '{info.name}'. Write {'; '.join(ways[:4])}.")
    if not candidates and info.name == "tiny-imagenet" and info.fingerprint is None:
        raise UserError("Tiny ImageNet's class names come with its download. Until then give an index, 0 to 199.")
    if not candidates:
        raise unknown(words.group, wanted, info.classes)
    (forget_class,), (train, test) = candidates, info.counts(recipe)
    if forget_class >= len(train):
        used = first_few(info.classes[: len(train)])
        raise UserError(f"This recipe uses only the first {len(train)} {words.groups}: {used}.")
    for split, counts in (("training", train), ("test", test)):
        if counts[forget_class] in (0, sum(counts)):
            raise UserError(
                f"Forgetting '{info.classes[forget_class]}' needs {split} {words.items} of it and of another "
                f"{words.group}. Choose another {words.group}, or add the {words.items}."
            )
    return forget_class
