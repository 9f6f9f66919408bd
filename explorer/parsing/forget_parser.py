"""A forget set as people type it: cat, cat+dog, cat then dog, 10%, cat:20% or hardest:4%.

An exact class name always wins.
"""

import re

from explorer import number_parser
from explorer.data import classes, sources
from explorer.data.datasets import Info
from explorer.errors import UserError
from explorer.spec.forget import HARDEST, LAST_PERCENT, ForgetSet
from explorer.spec.recipes import Recipe
from explorer.steps import finish
from explorer.user_files.kept_data import sample_lists

MAX_CHARACTERS = 5000
KEPT_LIST = r"@[0-9a-f]{12}"


def names_a_file(info: Info, wanted: object) -> bool:
    text = str(wanted).strip()
    kept = re.fullmatch(KEPT_LIST, text) and sample_lists.path(text[1:]).exists()
    return text.startswith("@") and not kept and not classes.exists(info, text)


def _share(info: Info, recipe: Recipe, text: str) -> ForgetSet:
    of, colon, number = text.removesuffix("%").rpartition(":")
    try:
        share = float(f"{float(number_parser.number(number)):g}")
    except ValueError:
        share = 0
    if not 0 < share <= 100 or (colon and not classes.exists(info, of) and re.search(r"(?i)[+%]|\bthen\b", of)):
        raise UserError(
            f"'{text[:80]}' is no share. Write one such as 10%, CLASS:20% for part of one class, or hardest:4%. Only "
            "whole classes can be joined by + or 'then'."
        )
    if of.strip().lower() == HARDEST and not classes.exists(info, of):
        return ForgetSet(share=share, hardest=True)
    requests = ((classes.index(info, recipe, of.strip()),),) if colon else ()
    return ForgetSet(requests, None if colon and share == 100 else share)


def _whole_classes(info: Info, recipe: Recipe, text: str) -> ForgetSet:
    requests = []
    for request in re.split(r"(?i),? then ", " ".join(text.split())):
        names = [request] if classes.exists(info, request) else [name.strip() for name in request.split("+")]
        if any(name.endswith("%") and not classes.exists(info, name) for name in names):
            raise UserError("Only whole classes can be joined by + or 'then'. Forget a share on its own.")
        if "," in request and not all(classes.exists(info, name) for name in names):
            raise UserError(f"Join the classes in '{request[:80]}' by + to forget them together, or by 'then' in turn.")
        requests.append(tuple(sorted(classes.index(info, recipe, name) for name in names)))
    forget_set = ForgetSet(tuple(requests))
    if len({*forget_set.classes}) < len(forget_set.classes):
        raise UserError(f"'{text[:80]}' names a class twice. Name each once.")
    return forget_set


def _last_rows(info: Info, percent: int) -> ForgetSet:
    """Return the end of a text dataset, as TOFU's forget sets are: whole subjects if it is those, and else a list."""
    if info.name == "tofu":  # which need not be here yet
        return ForgetSet((tuple(range(2 * percent)),))
    labels = finish(sources.fetch(info.name, info.revision)).train_labels
    first = len(labels) - max(1, round(len(labels) * percent / 100))
    if {*labels[first:]}.isdisjoint(labels[:first]):
        return ForgetSet((tuple(sorted({*labels[first:].tolist()})),))
    return ForgetSet(listed=sample_lists.save(list(range(first, len(labels))), f"forget{percent:02}"))


def usual(info: Info) -> int | str:
    """Return what is forgotten if nothing is said."""
    return classes.default_class(info) if info.task.has_classes else "forget01" if info.name == "tofu" else "forget10"


def checked(info: Info, recipe: Recipe, forget_set: ForgetSet) -> ForgetSet:
    train, test = info.counts(recipe)
    keeps_some = max(forget_set.classes, default=0) < len(train) and sum(forget_set.sizes(train)) < sum(train)
    if not keeps_some or sum(test[label] for label in forget_set.classes) == sum(test):
        raise UserError(
            "That would leave nothing to retain, or nothing to test it on. Forget less, or use a larger recipe."
        )
    return forget_set


def read(info: Info, recipe: Recipe, wanted: object) -> ForgetSet:
    """Parse a forget set. Of lists it takes only the stored ones, since a visitor may not name a path."""
    if not isinstance(wanted, str) or classes.exists(info, wanted):
        return ForgetSet.parse(None, classes.index(info, recipe, wanted))
    if len(text := wanted.strip()) > MAX_CHARACTERS:
        raise UserError(f"A forget set can be at most {MAX_CHARACTERS:,} characters long. Use a list: @FILE.csv")
    if text.lower() in LAST_PERCENT and not info.task.has_classes:
        return checked(info, recipe, _last_rows(info, LAST_PERCENT[text.lower()]))
    if re.fullmatch(KEPT_LIST, text):
        return checked(info, recipe, ForgetSet(listed=text[1:]))
    if text.startswith("@"):
        raise UserError("A page reads no file by its path. Choose 'Listed samples', and upload it.")
    last = text.rpartition("+")[2].rpartition(" then ")[2]
    shared = text.endswith("%") and not classes.exists(info, last)
    return checked(info, recipe, (_share if shared else _whole_classes)(info, recipe, text))
