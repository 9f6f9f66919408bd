"""How settings spell an order of a user's own.

It is a recipe, a kept list as `ids.csv@DIGEST`, or a function. Each may follow a name to show.
"""

import re
from contextlib import suppress
from functools import lru_cache

from explorer import number_parser
from explorer.errors import UserError
from explorer.pieces import order_recipes
from explorer.pieces.registry import is_users_name, short_name
from explorer.user_files.shown_names import split_shown_name, with_shown_name


def of_list(shown: str, file_name: str, list_digest: str) -> str:
    return with_shown_name(shown, re.sub(r"[^\w. -]", "_", file_name)[-150:].strip() + f"@{list_digest}")


def list_digest(name: str) -> str | None:
    listed = re.fullmatch(r"[\w. -]{1,150}@([0-9a-f]{12})", split_shown_name(name)[1])
    return listed[1] if listed else None


def recipe(name: str) -> str | None:
    """Return an order's recipe if it has one, in its one spelling."""
    words = split_shown_name(name)[1]
    is_something_else = list_digest(name) or is_users_name(name) or words.startswith("@")
    return order_recipes.spelt(words) if order_recipes.is_meant_as_one(words) and not is_something_else else None


def spelt(typed: str) -> str | None:
    """Return the one spelling of a recipe or a kept list, or None for anything else."""
    shown, rest = split_shown_name(typed)
    own = rest if list_digest(typed) else recipe(typed)
    return own and with_shown_name(shown, own)


@lru_cache(1000)
def is_own(name: str) -> bool:
    with suppress(UserError):
        return is_users_name(name) or spelt(name) == name
    return False


def label(name: str) -> str:
    return split_shown_name(name)[0] or recipe(name) or short_name(name)


def without_single_samples(name: str) -> str:
    if not (is_own(name) and (words := recipe(name))):
        return name
    return with_shown_name(split_shown_name(name)[0], order_recipes.without_single_samples(words))


def split(text: str) -> list[str]:
    """Split a typed list of orders at its commas. Spaces part only the built-in ones, and "then" joins."""
    names: list[str] = []
    for item in re.split(r"(?i)[,;](?!\s*then\b)", text.strip().removeprefix("[").removesuffix("]")):
        has_own_spaces = re.search(r"(?i)[=@:%]|\bthen\b", item)
        names += [item.strip()] if has_own_spaces else number_parser.words(item.lower())
    if len(thirds := [name for name in names if name in order_recipes.THIRDS]) > 1:
        raise UserError(
            f"'{', '.join(thirds[:3])}' could be one order or several. For one, write '{' then '.join(thirds[:3])}'. "
            f"For several, write '{thirds[0]} then rest, {thirds[1]} then rest'."
        )
    return names
