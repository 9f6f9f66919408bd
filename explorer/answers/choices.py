"""What a reader chooses. A link holds every choice, and a page and its report are both made from that link."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Generic, TypeVar

T = TypeVar("T")
Link = Mapping[str, str]  # the query of a page's address
NO_CHOICES: Link = MappingProxyType({})
OPEN = "open"  # in a link: the names of the sections that are open


@dataclass(frozen=True)
class Choice(Generic[T]):
    name: str  # in a link
    label: str
    options: Mapping[T, str]  # the label of each value
    usual: T | None = None  # if not the first
    resets: Sequence[str] = ()  # the choices that depend on this one

    def of(self, link: Link) -> T:
        """Return the link's value if it is on offer, and else the usual one."""
        by_text = {str(value): value for value in self.options}
        return next(by_text[text] for text in (link.get(self.name), str(self.usual), *by_text) if text in by_text)


def open_sections(link: Link) -> list[str]:
    """Return the sections that a link opens. One without a list of them may name a section as its view."""
    return list(filter(None, link.get(OPEN, link.get("view", "")).split(",")))
