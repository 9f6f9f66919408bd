"""Following work in a terminal."""

import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from explorer.console import errors, progress
from explorer.errors import UserError
from explorer.jobs import client, supervision
from explorer.spec.request import Request
from explorer.store import queue, sweeps

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
device_option = click.option("--device", default="auto", help="auto, or a torch device such as cpu or cuda:1.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")
INTERRUPTED = 130


def exit_with_error(message: str) -> None:
    errors.print(f"Error: {message}")
    sys.exit(2)


def stop_on_signals() -> None:
    """Treat as Ctrl-C the SIGTERM of a scheduler and, unless under nohup, the SIGHUP of a closed terminal."""
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def _cancelled(ids: Sequence[str]) -> list[queue.Job]:
    with suppress(OSError):  # the terminal may be gone
        errors.print("Cancelling.")
    queue.withdraw(ids, client.OWNER)
    for jobs in client.follow([job for job in ids if not queue.is_wanted(job)]):
        if notice := supervision.unresponsive_notice(jobs):
            errors.print(f"{notice} It will do no more of this work.")
            break
    errors.print("Cancelled. What has finished is kept.")
    return [job.model_copy(update={"status": "cancelled"}) if job.active else job for job in queue.several(ids)]


def run_jobs(requests: Sequence[Request], device: str = "auto", sweep_title: str | None = None) -> list[queue.Job]:
    """Submit requests and follow them to their end. Ctrl-C cancels them."""
    ids = [client.job_id(request, device, sweep_title is not None) for request in requests]
    try:
        client.submit(requests, device=device, background=sweep_title is not None)
        if sweep_title is not None:
            sweeps.add(sweep_title, ids)
        told: set[str] = set()
        with progress() as show:
            for jobs in client.follow(ids):
                for notice in set(client.notices([job for job in jobs if job.status == "running"] or jobs[:1])) - told:
                    errors.print(f"Warning: {notice}")
                    told.add(notice)
                if any(job.active for job in jobs):
                    show(*client.summary(jobs))
    except KeyboardInterrupt:
        return _cancelled(ids)
    return queue.several(ids)


def exit_on_failure(jobs: Sequence[queue.Job]) -> None:
    if failures := list(dict.fromkeys(str(job.error) for job in jobs if job.status == "failed")):
        raise UserError("\n".join(failures))
    if any(job.status != "done" for job in jobs):
        sys.exit(INTERRUPTED)


def finish_jobs(requests: Sequence[Request], device: str = "auto") -> None:
    exit_on_failure(run_jobs(requests, device))


def confirm(losses: Sequence[str], yes: bool) -> None:
    """Say what would be lost, and go on only with consent."""
    errors.print("\n".join(losses))
    if not (yes or click.confirm("Go on?", err=True)):
        raise click.Abort


def print_table(rows: list[dict[str, Any]], caption: str = "") -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    if rows:
        table = Table(*rows[0], box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(str, row.values()))
        console.print(table)
    if caption:
        console.print(caption, soft_wrap=True)
