"""The SQLite file that pages, commands and workers share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from explorer import machine
from explorer.errors import UserError
from explorer.paths import home
from explorer.store.migrations import MIGRATIONS

FORMAT = len(MIGRATIONS)
DATA_REMOVED = "data-removed"  # the note that says when a dataset was last removed


def _version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def _migrate(db: sqlite3.Connection) -> None:
    """Upgrade in one transaction: a second process waits for it, and a killed one leaves the file as it was."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        for migration in MIGRATIONS[_version(db) :]:
            migration(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")


def journal_mode(folder: Path) -> str:
    """Return SQLite's journal mode for a folder.

    The write-ahead log needs memory that all its users share, which hosts on a network file system do not.
    """
    system = machine.file_system(folder)
    if system.private_locks:
        raise UserError(
            f"{folder} is on a network file system ({system.kind}) whose locks other hosts cannot see "
            f"({system.private_locks}), so they could damage the store. Set EXPLORER_HOME to a folder on a local disk, "
            "and copy this one there to keep its results."
        )
    return "delete" if system.networked else "wal"


@contextmanager
def connect(write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open one transaction, committed if the block succeeds."""
    path = home() / "store.sqlite"
    journal = journal_mode(path.parent)
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
        if (version := _version(db)) > FORMAT:
            raise UserError(
                f"The store {path} was written by a newer version of Unlearning Explorer (format {version}; this "
                f"version reads {FORMAT}) and has been left as it is. Upgrade, or set EXPLORER_HOME to another folder."
            )
        # A store never goes back to the log: the host that serves a network folder sees it as a local one.
        if version == 0 or (journal == "delete" and db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"):
            with FileLock(home("locks") / "schema.lock"):  # SQLite does not wait for its turn to change the mode
                db.execute(f"PRAGMA journal_mode = {journal}")
        if version < FORMAT:
            _migrate(db)
        db.row_factory = sqlite3.Row
        db.execute(f"PRAGMA synchronous = {'NORMAL' if journal == 'wal' else 'FULL'}")
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with db:
            yield db


def query(statement: str, *values: object) -> list[sqlite3.Row]:
    with connect() as db:
        return db.execute(statement, values).fetchall()


def execute(statement: str, *values: object) -> int:
    """Make one change, and return the number of rows that it touched."""
    with connect(write=True) as db:
        return db.execute(statement, values).rowcount


def shrink(patience: float = 2) -> bool:
    """Rewrite the store and empty its log, so that no deleted row is left. Returns false if it stayed in use."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(home() / "store.sqlite", patience)) as db:
        db.executescript("VACUUM")
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    return False


def note(name: str) -> str | None:
    """Return something that a worker has learnt about this machine."""
    return next((row["value"] for row in query("SELECT value FROM notes WHERE name = ?", name)), None)


def notes(prefix: str) -> dict[str, str]:
    """Return the notes whose names start with `prefix`, by the rest of their names."""
    rows = query("SELECT * FROM notes WHERE instr(name, ?) = 1 ORDER BY name", prefix)
    return {row["name"].removeprefix(prefix): row["value"] for row in rows}


def set_note(name: str, value: object) -> None:
    execute("REPLACE INTO notes VALUES (?, ?)", name, str(value))


def drop_notes(prefix: str) -> None:
    execute("DELETE FROM notes WHERE instr(name, ?) = 1", prefix)
