"""Which graphics cards cannot be used now. Each worker reports on its own, and pages and commands read that here."""

from explorer.jobs import locks, supervision
from explorer.store import database


def _note_prefix(pool: str) -> str:
    return f"fault-{pool}-"


def report(pool: str, slot: int, fault: str | None) -> None:
    """Record why a worker has stepped aside, or with None that it takes jobs again."""
    database.set_note(f"{_note_prefix(pool)}{slot}", fault or "")


def faults(pool: str) -> dict[int, str]:
    """Return the reason of each living worker that has stepped aside, by its slot."""
    reported = {int(slot): fault for slot, fault in database.notes(_note_prefix(pool)).items() if fault}
    return {slot: fault for slot, fault in reported.items() if locks.is_held(supervision.worker_name(pool, slot))}


def notices() -> list[str]:
    """Return a sentence about each card of this machine whose worker has stepped aside."""
    return [f"{fault} It takes no jobs until that changes." for fault in faults(supervision.pool_id()).values()]
