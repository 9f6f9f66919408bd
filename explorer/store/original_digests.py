"""Which weights an original id stands for on this machine. That changes if a lost base is trained again.

Runs, searches and scores belong to the digest of their weights, so nothing measured on one set is served for another.
"""

from explorer.spec.origin import OriginalSpec
from explorer.store import database, weights
from explorer.user_files.user_code import is_registered_name


def _needs_loading(spec: OriginalSpec) -> bool:
    """Return whether the digest is known only once a worker has loaded the model, and seen how to feed it."""
    return spec.weights is not None or is_registered_name(spec.model)


def _stored_tensors(spec: OriginalSpec) -> str | None:
    return spec.weights or weights.tensors_digest(weights.original_path(spec.id))


def note_prefix(original_id: str) -> str:
    return f"base-{original_id}-"


def record(spec: OriginalSpec, digest: str) -> None:
    if _needs_loading(spec):
        database.set_note(f"{note_prefix(spec.id)}{_stored_tensors(spec)}", digest)


def current(spec: OriginalSpec) -> str | None:
    """Return the digest of an original's weights, or None if they have yet to be trained or loaded."""
    stored = _stored_tensors(spec)
    return database.note(f"{note_prefix(spec.id)}{stored}") if _needs_loading(spec) else stored
