"""The SQLite file that pages, commands and workers share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from filelock import FileLock

from explorer.errors import UserError
from explorer.paths import home

FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (id TEXT PRIMARY KEY, job TEXT, status TEXT, body TEXT, updated REAL);
CREATE INDEX runs_by_job ON runs (job);
CREATE TABLE steps (
    run TEXT, step INTEGER, loss REAL, grad_norm REAL, drift REAL, PRIMARY KEY (run, step)
) WITHOUT ROWID;
CREATE TABLE points (
    run TEXT, step INTEGER, epoch REAL, forget_acc REAL, retain_acc REAL, forget_loss REAL, retain_loss REAL,
    sketch BLOB, PRIMARY KEY (run, step)
) WITHOUT ROWID;
CREATE TABLE scores (id TEXT PRIMARY KEY, body TEXT);
CREATE TABLE reports (id TEXT PRIMARY KEY, body TEXT);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, request TEXT, device TEXT, slot INTEGER, background INTEGER, spare_core INTEGER,
    code TEXT, plan TEXT, status TEXT, created REAL, worker TEXT, phase TEXT, fraction REAL, seconds_left REAL,
    error TEXT
);
CREATE INDEX jobs_by_status ON jobs (status, background, created);
CREATE TABLE askers (job TEXT, asker TEXT, PRIMARY KEY (job, asker));
CREATE TABLE sweeps (id TEXT PRIMARY KEY, title TEXT, jobs TEXT, created REAL);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def _version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


@contextmanager
def connect(write: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction, committed if the block succeeds."""
    path = home() / "store.sqlite"
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
        if _version(db) == 0:
            with FileLock(home("locks") / "schema.lock"):
                if _version(db) == 0:
                    db.execute("PRAGMA journal_mode = WAL")
                    db.executescript(_SCHEMA)
        if (version := _version(db)) > FORMAT:
            raise UserError(
                f"The store {path} was written by a newer version of Unlearning Explorer (format {version}; this "
                f"version reads {FORMAT}) and has been left as it is. Upgrade, or set EXPLORER_HOME to another folder."
            )
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with db:
            yield db


def note(name: str) -> str | None:
    """Something that a worker has learnt about this machine."""
    with connect() as db:
        row = db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
    return row and row["value"]


def set_note(name: str, value: object) -> None:
    with connect(write=True) as db:
        db.execute("REPLACE INTO notes VALUES (?, ?)", [name, str(value)])
