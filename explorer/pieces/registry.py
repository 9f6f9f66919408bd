"""The one way to look up a method, a proxy, an order or a metric, whether it is built in or a user's."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from explorer.user_files.shown_names import split_shown_name
from explorer.user_files.user_code import is_registered_name, without_digest

Piece = TypeVar("Piece", bound=Any)  # it has a name, a label, a help text and a position in lists
Fields = ParamSpec("Fields")
NOTEBOOK = "notebook:"  # before the name of something that was given to the Python API


def is_users_name(name: str) -> bool:
    return name.startswith(NOTEBOOK) or is_registered_name(name)


def short_name(name: str) -> str:
    """Return the name that a user gave their function or class or else its own, without its file and its digest."""
    return split_shown_name(name)[0] or without_digest(name).rpartition(":")[2]


class Registry(Mapping[str, Piece]):
    """Pieces by their names. A user's is never listed, and is made from its name when it is looked up."""

    def __init__(
        self,
        make_users_piece: Callable[[str], Piece],
        is_users: Callable[[str], bool] = is_users_name,
        pieces: Mapping[str, Piece] | None = None,
    ) -> None:
        self._make_users_piece, self._is_users, self._pieces = make_users_piece, is_users, dict(pieces or {})

    def add(self, piece: Piece) -> Piece:
        """Offer a piece in the options, in sweeps, in the API and on the pages."""
        named = self._pieces | {piece.name: piece}
        self._pieces = dict(sorted(named.items(), key=lambda item: item[1].position))
        return piece

    def including(self, pieces: list[Piece]) -> "Registry[Piece]":
        """Return a registry that also has the functions which a caller of the API has brought."""
        return Registry(self._make_users_piece, self._is_users, self._pieces | {piece.name: piece for piece in pieces})

    def __getitem__(self, name: str) -> Piece:
        return self._make_users_piece(name) if name not in self and self._is_users(name) else self._pieces[name]

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)


def registering(
    registry: Registry[Piece], make: Callable[Concatenate[Any, str, Fields], Piece]
) -> Callable[Fields, Callable[[Callable[..., Any]], Piece]]:
    """Return a decorator that makes a piece of a function. The first paragraph of its docstring is the help text."""

    def with_fields(*fields: Fields.args, **named: Fields.kwargs) -> Callable[[Callable[..., Any]], Piece]:
        def register(function: Callable[..., Any]) -> Piece:
            help_text = " ".join((function.__doc__ or "").partition("\n\n")[0].split())
            return registry.add(make(function, help_text, *fields, **named))

        return register

    return with_fields
