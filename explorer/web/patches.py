"""What is new in a JSON value, so that a browser which has the old one needs no more. `scripts/feed.js` applies it."""

from typing import Any

SET, KEYS, ITEMS, TEXT = "set", "keys", "items", "text"


def _shared_start(old: Any, new: Any) -> int:
    differing = (place for place, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def patch(old: Any, new: Any) -> list[Any]:
    """Return a kind of change and its details. A list or a long text that has grown gives only its new end."""
    if isinstance(old, dict) and isinstance(new, dict):
        changed = {key: patch(old.get(key), value) for key, value in new.items() if key not in old or old[key] != value}
        return [KEYS, changed, [key for key in old if key not in new]]
    if isinstance(old, list) and isinstance(new, list):
        if new and isinstance(new[0], dict | list):
            kept = min(len(old), len(new))
            changed = {str(place): patch(old[place], new[place]) for place in range(kept) if old[place] != new[place]}
            return [ITEMS, kept, new[kept:], changed]
        kept = _shared_start(old, new)
        return [ITEMS, kept, new[kept:], {}]
    if isinstance(old, str) and isinstance(new, str) and old.isascii():  # or JavaScript would count otherwise
        kept = _shared_start(old, new)
        return [TEXT, kept, new[kept:]]
    return [SET, new]
