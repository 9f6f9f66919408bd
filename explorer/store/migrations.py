"""Each migration takes the store to the next format, starting from an empty file. Never edit a released one."""

import json
import sqlite3

from explorer.records import sampled_search_id
from explorer.spec.identity import digest
from explorer.spec.settings import Comparison, RateSearch


def _execute(db: sqlite3.Connection, script: str) -> None:
    """Execute statements. Unlike `executescript`, this stays within the transaction."""
    for statement in script.split(";"):
        db.execute(statement)


def _to_format_1(db: sqlite3.Connection) -> None:
    _execute(
        db,
        """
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
        CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT)
        """,
    )


def _to_format_2(db: sqlite3.Connection) -> None:
    _execute(
        db,
        """
        CREATE TABLE visits (run TEXT, epoch INTEGER, batches TEXT, PRIMARY KEY (run, epoch)) WITHOUT ROWID;
        CREATE TABLE by_class (
            run TEXT, step INTEGER, label INTEGER, accuracy REAL, PRIMARY KEY (run, step, label)
        ) WITHOUT ROWID
        """,
    )


def _to_format_3(db: sqlite3.Connection) -> None:
    _execute(
        db,
        """
        CREATE TABLE frames (run TEXT, step INTEGER, body BLOB, UNIQUE (run, step));
        CREATE TABLE casts (run TEXT PRIMARY KEY, body BLOB);
        CREATE TABLE members (sweep TEXT PRIMARY KEY, runs TEXT)
        """,
    )


def _retire_rate_search_jobs(db: sqlite3.Connection) -> None:
    """Delete the jobs of the kind `rate-search`. Their trials stay, under an id that follows from their settings."""
    for job_id, text in db.execute("SELECT id, request FROM jobs").fetchall():
        request = json.loads(text)
        if request["kind"] != "rate-search":
            continue
        settings = Comparison.model_validate(request["settings"])
        asked = {"kind": "rate-search", "settings": settings, "target": request["target"], "pair": None}
        old_id = digest(asked, settings.base.id)
        new_id = sampled_search_id(RateSearch(settings.runs()[0], request["target"]))
        renaming = "UPDATE OR REPLACE reports SET id = :new, body = json_set(body, '$.id', :new) WHERE id = :old"
        db.execute(renaming, {"old": old_id, "new": new_id})
        db.execute("DELETE FROM jobs WHERE id = ?", [job_id])
        db.execute("DELETE FROM askers WHERE job = ?", [job_id])
    db.execute("UPDATE jobs SET request = json_remove(request, '$.target')")


def _to_format_4(db: sqlite3.Connection) -> None:
    _execute(
        db,
        """
        CREATE TABLE ablations (run TEXT PRIMARY KEY, body TEXT);
        INSERT INTO ablations
            SELECT id, json_object(
                'run', id,
                'weights_only', json_extract(body, '$.weights_only'),
                'statistics_only', json_extract(body, '$.statistics_only')
            )
            FROM runs WHERE status = 'done' AND json_extract(body, '$.split_due') IS NOT 1;
        UPDATE runs SET body = json_remove(body, '$.weights_only', '$.statistics_only', '$.split_due')
        """,
    )
    _retire_rate_search_jobs(db)


MIGRATIONS = [_to_format_1, _to_format_2, _to_format_3, _to_format_4]
