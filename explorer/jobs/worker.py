"""The worker process: `python -m explorer.jobs.worker SLOT`. There is one for each device, gone when idle."""

import faulthandler
import gc
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from explorer.errors import explain
from explorer.jobs import locks, supervision
from explorer.paths import home
from explorer.store import database, queue


def _send_heartbeats(path: Path) -> None:
    while True:
        with suppress(OSError):  # a full disk is reported by the job that meets it
            path.touch()
        time.sleep(1)


def main(slot: int) -> None:
    faulthandler.enable()
    code = supervision.pool_id()
    name = supervision.worker_name(code, slot)
    # Others hold the lock for a moment when they check on it.
    if (held := locks.try_acquire([name], patience=2)) is None:
        return
    with held:
        (home("locks") / f"{name}.starting").unlink(missing_ok=True)
        with suppress(OSError):
            supervision.heartbeat_path(name).write_text(str(os.getpid()), "utf-8")
        threading.Thread(target=_send_heartbeats, args=[supervision.heartbeat_path(name)], daemon=True).start()
        database.set_note(f"pid-{slot}", os.getpid())
        supervision.fail_orphans(name)
        gc.disable()  # imports leave next to no garbage, and looking for it takes a sixth of their time
        try:
            from explorer.jobs.scheduler import Scheduler  # torch takes seconds to load, so the lock comes first

            scheduler = Scheduler(name, code, slot)
        except Exception as error:
            if slot == 0:  # the first worker has started the others, so it can still take their jobs
                message = f"The worker could not start: {error!r}. Install the app again."
                queue.fail_queued(code, explain(error) or message)
            raise
        gc.freeze()
        gc.enable()
        scheduler.serve()


if __name__ == "__main__":
    main(int(sys.argv[1]))
