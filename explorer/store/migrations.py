"""Each migration takes the store to the next format, starting from an empty file. Never edit a released one."""

import json
import re
import sqlite3
from itertools import islice
from typing import Any

from explorer.identity import digest
from explorer.store import format_3_ids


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
        settings, target = request["settings"], request["target"]
        old_id = digest(request | {"pair": None}, format_3_ids.original_id(settings))
        family = next(format_3_ids.search_families(settings, settings["order"][0], settings["seeds"][0]))
        new_id = f"sampled-{family}{digest(target)}"
        renaming = "UPDATE OR REPLACE reports SET id = :new, body = json_set(body, '$.id', :new) WHERE id = :old"
        db.execute(renaming, {"old": old_id, "new": new_id})
        db.execute("DELETE FROM jobs WHERE id = ?", [job_id])
        db.execute("DELETE FROM askers WHERE job = ?", [job_id])
    db.execute("UPDATE jobs SET request = json_remove(request, '$.target')")


def _store_report(db: sqlite3.Connection, report_id: str, body: dict[str, Any]) -> None:
    db.execute("REPLACE INTO reports VALUES (?, ?)", [report_id, json.dumps({"id": report_id, "body": body})])


def _keep_auto_search(db: sqlite3.Connection, settings: dict[str, Any], reports: dict[str, Any], weights: str) -> None:
    """Store the search behind `lr` = auto under an id of its own, or else put the rate into the job's settings."""
    target = 90.0 if re.search("[%@]", settings.get("forget") or "") else 50.0
    for family in format_3_ids.search_families(settings, "random", 0):
        if (search := reports.get(family + digest(target))) is None:
            continue
        if search["outcome"] and not (search["outcome"] == "matched" and search["lr"]):
            # The job keeps the rate that it ran at. Asking for auto again searches anew.
            settings |= {"lr": settings["lr"] if search["outcome"] == "past at rate 0" else search["lr"]}
            settings["auto_lr"] = False
        else:
            _store_report(db, f"{family}auto@{weights}", search)


def _key_by_weights(db: sqlite3.Connection) -> None:
    """Give each job, search and audit the digest of the weights that its runs started from."""
    db.execute("ALTER TABLE jobs ADD COLUMN base TEXT")
    by_run, by_original, by_family, by_job = {}, {}, dict[str, str](), {}
    # Runs that a job made come last, so that they win over imported ones.
    for run_id, job_id, text in db.execute("SELECT id, job, body FROM runs ORDER BY job IS NOT NULL, updated"):
        run = json.loads(text)
        spec, weights = run["spec"], run["provenance"]["base"]
        by_run[run_id] = by_job[job_id] = by_original[format_3_ids.original_id(spec)] = weights
        for order in (spec["order"], "random"):  # fine-tuning had one search for all orders
            by_family |= dict.fromkeys(islice(format_3_ids.search_families(spec, order, spec["seed"]), 2), weights)
    rows = db.execute("SELECT id, body FROM reports WHERE id GLOB 'search-*' OR id GLOB 'audit-*' ORDER BY rowid")
    reports = {report_id: json.loads(text)["body"] for report_id, text in rows}
    db.execute("DELETE FROM reports WHERE id GLOB 'search-*' OR id GLOB 'audit-*' OR id GLOB 'notice-*'")

    # What has no run left has no weights to go by, and nothing shows it.
    for report_id, body in reports.items():
        if weights := by_run.get(report_id.removeprefix("audit-")):
            _store_report(db, report_id, body | {"base": weights})
        elif weights := by_family.get(report_id.rpartition("-")[0] + "-"):
            _store_report(db, f"{report_id}@{weights}", body)

    for job_id, text in db.execute("SELECT id, request FROM jobs").fetchall():
        request = json.loads(text)
        settings = request["settings"]
        if (weights := by_job.get(job_id) or by_original.get(format_3_ids.original_id(settings))) is None:
            continue
        if settings.get("match_forget") is not None:
            group = tuple(family[:20] for family in format_3_ids.search_families(settings, "random", 0))
            for report_id in filter(lambda name: name.startswith(group), reports):
                _store_report(db, f"{report_id}@{weights}", reports[report_id])
        elif settings.get("auto_lr"):
            _keep_auto_search(db, settings, reports, weights)
        db.execute("UPDATE jobs SET base = ?, request = ? WHERE id = ?", [weights, json.dumps(request), job_id])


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
    _key_by_weights(db)


def _to_format_5(db: sqlite3.Connection) -> None:
    _execute(
        db,
        """
        UPDATE jobs SET plan = replace(plan, '"ascend"', '"unlearn"'), phase = replace(phase, 'ascend', 'unlearn');
        ALTER TABLE reports ADD COLUMN kind TEXT;
        UPDATE reports SET body = json_extract(body, '$.body'), kind = CASE substr(id, 1, instr(id, '-'))
            WHEN 'audit-' THEN 'Audit' WHEN 'search-' THEN 'Search' WHEN 'sampled-' THEN 'SampledSearch'
            WHEN 'order-' THEN 'FoundOrder' WHEN 'notice-' THEN 'Notice' WHEN 'original-' THEN 'OriginalEvaluation'
            WHEN 'margins-' THEN 'ReferenceMargins' WHEN 'retrained-' THEN 'RetrainedMargins'
            ELSE CASE WHEN json_extract(body, '$.body.epoch') IS NULL THEN 'PairCheck' ELSE 'TheoryCheck' END
        END;
        INSERT INTO reports SELECT id, body, 'Scores' FROM scores;
        DROP TABLE scores
        """,
    )


MIGRATIONS = [_to_format_1, _to_format_2, _to_format_3, _to_format_4, _to_format_5]
