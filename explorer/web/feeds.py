"""What changes while work runs, written to small files that browsers fetch. No viewer then costs a run of the page.

One thread makes a feed for all who watch the same work. A browser starts with `whole.json`, which has a version, and
then asks for `after-VERSION.json`. That holds null until there is a newer version, and then the patch that leads to it.
"""

import secrets
import shutil
import threading
import time
import traceback
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

from explorer.errors import explain
from explorer.paths import atomic, home
from explorer.web import patches
from explorer.web.payloads import packed

LEASE_SECONDS = 20  # after the last page that asked for it
KEPT_VERSIONS = 50
REST_FACTOR = 4  # the feeds rest so many times as long as they work, since they share the processor with the run
Content = dict[str, Any]

_running: dict[Hashable, "Feed"] = {}
_lock = threading.Lock()


def folder() -> Path:
    return home("feeds")


class Feed:
    """`status` is quick, and is called every `seconds`. `details` may be slow, and is called as often as is cheap."""

    def __init__(self, status: Callable[[], Content], details: Callable[[], Content], seconds: float) -> None:
        self.name, self.asked_at = secrets.token_hex(12), time.monotonic()
        self._status, self._details, self._seconds = status, details, seconds
        self._folder, self._version, self._content = folder() / self.name, 0, Content()
        self._folder.mkdir()
        self._write("after-0.json", None)
        self._write("whole.json", {"version": 0, "content": {}})

    def _write(self, name: str, value: object) -> None:
        with atomic(self._folder / name) as scratch:
            scratch.write_bytes(packed(value))

    def _publish(self, news: Content) -> None:
        if (content := self._content | news) == self._content:
            return
        self._write(f"after-{self._version + 1}.json", None)
        self._write(f"after-{self._version}.json", patches.patch(self._content, content))
        self._version, self._content = self._version + 1, content
        self._write("whole.json", {"version": self._version, "content": content})
        (self._folder / f"after-{self._version - KEPT_VERSIONS}.json").unlink(missing_ok=True)

    def _follow(self) -> None:
        due = 0.0
        while time.monotonic() - self.asked_at < LEASE_SECONDS:
            with suppress(PermissionError):  # Windows cannot replace a file while it is being sent
                self._publish(status := self._status())
                if status["is_last"]:
                    return
                if time.monotonic() >= due:
                    began = time.thread_time()
                    self._publish(self._details())
                    due = time.monotonic() + REST_FACTOR * len(_running) * (time.thread_time() - began)
            time.sleep(self._seconds)

    def serve(self, key: Hashable) -> None:
        """Write the feed until its last version or until nobody asks, and remove it once browsers have read that."""
        try:
            self._follow()
        except Exception as error:
            if not explain(error):  # or else the page says so when it asks again
                traceback.print_exception(error)
        finally:
            with _lock:
                del _running[key]
        time.sleep(LEASE_SECONDS / 4)
        shutil.rmtree(self._folder, ignore_errors=True)


def _remove_abandoned() -> None:
    """Remove what servers have left that were stopped."""
    for path in folder().iterdir():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > 3600 and path.name not in [feed.name for feed in _running.values()]:
                shutil.rmtree(path)


def ask_for(key: Hashable, status: Callable[[], Content], details: Callable[[], Content], seconds: float) -> str:
    """Keep a feed going for a while, and return its name within the folder. The status says whether it `is_last`."""
    with _lock:
        if key not in _running:
            _remove_abandoned()
            _running[key] = Feed(status, details, seconds)
            threading.Thread(target=_running[key].serve, args=[key], daemon=True).start()
        _running[key].asked_at = time.monotonic()
        return _running[key].name
