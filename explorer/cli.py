"""The `unlearning-explorer` command. It submits work and follows it, as a page does."""

import json
import os
import shutil
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
import psutil

from explorer import catalog, grid, options, terminal
from explorer.analysis import audits, lookup, results, text
from explorer.data import datasets, sources
from explorer.errors import UserError, reported, some
from explorer.jobs import classroom, estimate, head
from explorer.paths import APP, atomic
from explorer.records import Run
from explorer.request import Request
from explorer.spec import Comparison, RunSpec
from explorer.store import library, local, queue, weights
from explorer.tasks import finish

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
on_device = click.option("--device", default="auto", help="auto, or a torch device such as cpu or cuda:1.")
INTERRUPTED = 130


@click.group(context_settings={"max_content_width": 110})
@click.version_option(package_name="unlearning-explorer")
def cli() -> None:
    """See how the order of the samples steers gradient-ascent unlearning."""


def main() -> None:
    with reported(terminal.refuse):
        cli(prog_name="unlearning-explorer")


def _settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """An option for each field of the spec. Values arrive as text, and `options.resolve` checks them."""
    for name in reversed(options.NAMES):
        field, notes = Comparison.model_fields[name], ""
        if name in catalog.CHOICES:
            more = {"dataset": ["an added one"], "model": ["timm:NAME"]}.get(name, [])
            notes += f" Of: {', '.join([*catalog.CHOICES[name], *more])}."
        if not field.is_required() and field.default is not None:
            notes += f" [default: {','.join(map(str, field.default)) if name in options.LISTS else field.default}]"
        kind = "LIST" if name in options.LISTS else "FILE" if name in ("scores", "weights") else "VALUE"
        command = click.option(f"--{name.replace('_', '-')}", metavar=kind, help=f"{field.description}{notes}")(command)
    return command


def _settle(jobs: Sequence[queue.Job]) -> None:
    if failures := list(dict.fromkeys(str(job.error) for job in jobs if job.status == "failed")):
        raise UserError("\n".join(failures))
    if any(job.status != "done" for job in jobs):
        sys.exit(INTERRUPTED)


def _print_runs(jobs: Sequence[queue.Job]) -> None:
    """One JSON object for each run, whether or not it got to start."""
    specs: dict[str, tuple[RunSpec, str]] = {
        spec.id: (spec, job.status) for job in jobs for spec in job.request.settings.runs()
    }
    runs = {run.id: run for run in library.found(list(specs))}
    for run_id, (spec, status) in specs.items():
        blank = {"id": run_id, "status": status, **spec.model_dump(), "steps": 0}
        blank |= dict.fromkeys(("backend", "drift", "original", "final"))
        click.echo(json.dumps(runs[run_id].summary() if run_id in runs else blank))


@cli.command()
@click.option("--port", type=click.IntRange(1, 65535), default=8501, show_default=True)
@click.option("--classroom", "shared", is_flag=True, help="Listen on the network; starting work needs a class code.")
def serve(port: int, shared: bool) -> None:
    """Start the app."""
    from streamlit.runtime.pages_manager import PagesManager
    from streamlit.web.cli import main as streamlit

    # Or, until app.py has run once, Streamlit looks a link up among the files of pages/ and says "Page not found".
    PagesManager.uses_pages_directory = False
    os.environ.pop(classroom.CODE, None)
    if shared:
        os.environ[classroom.CODE] = classroom.new_code()
        hosts = [a.address for each in psutil.net_if_addrs().values() for a in each if a.family == socket.AF_INET]
        links = [f"http://{host}:{port}" for host in hosts if not host.startswith("127.")]
        click.echo(f"Class code: {os.environ[classroom.CODE]}\nStudents open {' or '.join(links) or 'this machine'}")
    address = "0.0.0.0" if shared else "127.0.0.1"
    shown = [
        "--browser.serverAddress",
        "localhost",
    ]  # or Streamlit asks a public service for this machine's address
    streamlit(["run", str(APP / "app.py"), "--server.port", str(port), "--server.address", address, *shown])


@cli.command()
@_settings_options
@on_device
@as_json
def run(device: str, as_json: bool, **given: str | None) -> None:
    """Run one comparison to its end. Batch size, rate, epochs and class default to what suits the rest."""
    settings = options.resolve_with_files(given)
    request = Request(settings=settings)
    terminal.errors.print(estimate.warning(request) or estimate.forecast(request))
    jobs = terminal.run_jobs([request], device)
    if as_json:
        _print_runs(jobs)
    elif runs := library.found([spec.id for spec in settings.runs()]):
        notes = [*results.outcomes(runs), results.what_forgot(runs), *results.method(runs)]
        notes.append("Runs: " + ", ".join(f"{run.id} ({run.spec.order}, seed {run.spec.seed})" for run in runs))
        terminal.print_table(results.table(runs).to_dict("records"), "\n".join(filter(None, notes)))
    _settle(jobs)


@cli.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--ray", "address", metavar="ADDRESS", help="Run on a Ray cluster; 'local' starts one here.")
@click.option("--dry-run", is_flag=True, help="Only count the runs and estimate the time.")
@on_device
@as_json
def sweep(file: Path, address: str | None, dry_run: bool, device: str, as_json: bool) -> None:
    """Run the grid in a TOML file, skipping what is done."""
    wanted = grid.read(file)
    ids = [spec.id for spec in wanted.runs()]
    left, seconds = (
        len(ids) - len(local.finished(ids)),
        estimate.total(wanted.requests),
    )
    count = f"{len(ids):,} runs, {left:,} still to do, in roughly {estimate.duration(seconds)} on this machine."
    if dry_run:
        click.echo(json.dumps({"runs": len(ids), "to_do": left, "seconds": round(seconds)}) if as_json else count)
        return
    terminal.errors.print(count)
    if warning := estimate.warning(*wanted.requests):
        terminal.errors.print(warning)
    if address:
        # Ray prints its warnings to stdout.
        with terminal.progress() as show, redirect_stdout(sys.stderr), head.connected(address):
            from explorer.jobs import cluster

            jobs = cluster.sweep(wanted, show)
    else:
        jobs = terminal.run_jobs(wanted.requests, device, wanted.title)
    if as_json:
        _print_runs(jobs)
    else:
        statuses = library.frame(library.found(ids)).status.value_counts()
        click.echo(", ".join(f"{n} {status}" for status, n in statuses.items()) + f" of {len(ids)} runs.")
    _settle(jobs)


def _local_run(run_id: str, lacking: str) -> Run:
    (run,) = library.runs([run_id.strip()])
    if run.shipped:
        again = options.command_line(run.spec.comparison(), lookup.class_here(run))
        raise UserError(f"This shipped run carries no {lacking}. Run the same settings here first:\n{again}")
    if run.status != "done":
        raise UserError(f"Run {run.id} has no final model: its status is {run.status}.")
    return run


@cli.command()
@click.argument("run_id")
@on_device
@as_json
def audit(run_id: str, device: str, as_json: bool) -> None:
    """Test whether a run really forgot."""
    if library.audit(run_id) is None:
        request = Request(kind="audit", settings=_local_run(run_id, "audit").spec.comparison())
        terminal.errors.print(estimate.forecast(request))
        _settle(terminal.run_jobs([request], device))
    (run,), report = library.runs([run_id]), library.audit(run_id) or {}
    if as_json:
        click.echo(json.dumps({"id": run.id} | report))
    else:
        rows = audits.table({"Unlearned": report}).drop(columns="Definition").to_dict("records")
        terminal.print_table(rows, "\n".join([*audits.notes(run, report), *results.method([run])]))


@cli.command()
@click.argument("run_id", required=False)
@click.option("--cached", is_flag=True, help="The shipped runs instead of the local ones.")
@click.option("--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
def export(run_id: str | None, cached: bool, output: Path) -> None:
    """Write one CSV row for each run or, given RUN_ID, that run's final weights."""
    if output.suffix.lower() != (".safetensors" if run_id else ".csv"):
        raise UserError("Use `export --output F.csv` for runs, or `export RUN_ID --output F.safetensors` for weights.")
    if not output.parent.is_dir():
        raise UserError(f"There is no folder {output.parent}. Create it first.")
    with atomic(output) as scratch:
        if run_id is None:
            scratch.write_bytes(text.csv(library.shipped_table() if cached else library.local_table()))
            return
        run = _local_run(run_id, "weights")
        if not weights.whole(weights.run_path(run.id)):
            terminal.errors.print("The stored weights were dropped or damaged, so the run is repeated.")
            _settle(terminal.run_jobs([Request(kind="weights", settings=run.spec.comparison())]))
        shutil.copyfile(weights.run_path(run.id), scratch)


@cli.group()
def data() -> None:
    """Manage data sets."""


@data.command()
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def add(name: str, path: Path) -> None:
    """Register a folder or archive: a copy of cifar10 or tiny-imagenet, or your own images under a new name."""
    with terminal.progress() as show:
        info, skipped = finish(sources.add(name, path), lambda fraction: show("Reading images", fraction))
    click.echo(f"Added {info.name} from {info.source}, fingerprint {info.fingerprint}.")
    click.echo(f"{sum(info.train_counts):,} training and {sum(info.test_counts):,} test images.")
    click.echo(f"{len(info.classes)} classes: {some(info.classes, 20)}")
    for split, counts in (("training", info.train_counts), ("test", info.test_counts)):
        if absent := [name for name, count in zip(info.classes, counts, strict=True) if not count]:
            click.echo(f"With no {split} images: {some(absent, 20)}")
    for line in skipped:
        click.echo(f"Skipped {line}")


@data.command("list")
def list_data() -> None:
    """Show the data sets on offer."""
    rows: list[dict[str, Any]] = [
        {
            "Name": info.name,
            "Classes": len(info.classes),
            "Train": sum(info.train_counts),
            "Test": sum(info.test_counts),
            "Fingerprint": info.fingerprint or ("built in" if info.name == "digits" else "downloads on first use"),
            "Source": info.source,
        }
        for info in map(datasets.describe, datasets.names())
    ]
    terminal.print_table(rows)
