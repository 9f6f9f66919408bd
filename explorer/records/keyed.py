"""Records that are found by an id of their own, and those ids. A later record with the same id replaces one."""

from typing import Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from explorer.identity import digest
from explorer.pieces.proxy import OWN_SCORES, PROXIES
from explorer.spec.comparison import RateSearch, RunSpec
from explorer.spec.settings import Settings


def stored_as(**stored_names: str) -> ConfigDict:
    """Return the configuration of a record some of whose fields have other names in stored files."""
    return ConfigDict(
        alias_generator=lambda name: stored_names.get(name, name), validate_by_name=True, serialize_by_alias=True
    )


class Keyed(BaseModel):
    id: str = Field(default="", exclude=True)

    def under(self, record_id: str) -> Self:
        """Return a copy to store."""
        return self.model_copy(update={"id": record_id}, deep=True)


KeyedRecord = TypeVar("KeyedRecord", bound=Keyed)


class Notice(Keyed):
    """What is amiss with an original model."""

    text: str


class Scores(Keyed):
    id: str
    proxy: str
    samples: list[int]  # rows of the training split, ascending
    values: list[float]


def scores_id(settings: Settings, original_digest: str) -> str:
    its_settings = [getattr(settings, name) for name in PROXIES[settings.proxy or OWN_SCORES].settings] or None
    forgotten = str(settings.forget_set.merged) if settings.forget else settings.forget_class
    own = settings.scores if settings.proxy == OWN_SCORES else None
    return digest(settings.original.id, original_digest, forgotten, settings.proxy, its_settings, own)


def notice_id(original_digest: str) -> str:
    return f"notice-{original_digest}"


def search_id(search: str, original_digest: str) -> str:
    """Return the id under which a search is stored. Its trials hold only for the weights that they started from."""
    return f"{search}@{original_digest}"


def found_order_id(spec: RunSpec, original_digest: str) -> str:
    return f"order-{spec.found_order}@{original_digest}"


def second_run_id(spec: RunSpec, original_digest: str) -> str:
    """Return the id of a run whose usual one belongs to a run from other weights."""
    return digest(spec.id, original_digest)


def sampled_search_id(search: RateSearch) -> str:
    """Return the id of a search on a sample of the training split, as a store in format 1 can hold."""
    return f"sampled-{search.id}"


def retrained_margins_id(settings: Settings, index: int, original_digest: str) -> str:
    """Return the id of a retrained reference model's margins, which every order and method shares."""
    return f"retrained-{digest(settings.retrained.id, settings.precision)}-{index}@{original_digest}"


def reference_margins_prefix(spec: RunSpec) -> str:
    return f"margins-{spec.id}-"


def reference_margins_id(spec: RunSpec, index: int, original_digest: str) -> str:
    """Return the id of the margins that repeating a run gave on a reference original."""
    return f"{reference_margins_prefix(spec)}{index}@{original_digest}"


def audit_id(run_id: str) -> str:
    return f"audit-{run_id}"
