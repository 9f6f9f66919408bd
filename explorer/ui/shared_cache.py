"""What all who watch the same work need is made once a moment, by whoever comes first."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
MOST = 200


@dataclass
class _Kept:
    value: Any = None
    made: float | None = None
    making: threading.Lock = field(default_factory=threading.Lock)


_kept: OrderedDict[Hashable, _Kept] = OrderedDict()
_lock = threading.Lock()


def recent(key: Hashable, seconds: float, make: Callable[[], T]) -> T:
    """Return a value that was made within the last `seconds`.

    While one visitor makes a newer value, the others get the last one and do not wait.
    """
    with _lock:
        kept = _kept.setdefault(key, _Kept())
        _kept.move_to_end(key)
        if len(_kept) > MOST:
            _kept.popitem(last=False)
    if kept.making.acquire(blocking=kept.made is None):
        try:
            if kept.made is None or time.monotonic() - kept.made >= seconds:
                kept.value, kept.made = make(), time.monotonic()
        finally:
            kept.making.release()
    return kept.value
