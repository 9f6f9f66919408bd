"""The name that a user gives a piece of theirs, to be shown in its place: `Ours=mine.py:push`."""

import re

from explorer.errors import UserError

MAX_CHARACTERS = 40
SHOWN_NAME = rf"[^=,;@\x00-\x1f]{{1,{MAX_CHARACTERS}}}"


def split_shown_name(text: str) -> tuple[str, str]:
    """Return the name to show, which may be empty, and the rest. An equals sign in a list's path is part of that."""
    shown, equals, rest = text.partition("=")
    return (" ".join(shown.split()), rest.strip()) if equals and "@" not in shown else ("", text.strip())


def with_shown_name(shown: str, rest: str) -> str:
    if shown and not re.fullmatch(SHOWN_NAME, shown):
        raise UserError(
            f"'{shown[:60]}' cannot be a name. Use at most {MAX_CHARACTERS} characters, and none of these: = , ; @"
        )
    return f"{shown}={rest}" if shown else rest
