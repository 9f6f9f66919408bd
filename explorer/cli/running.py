"""The commands that start runs."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import click

from explorer.analysis import results
from explorer.cli import terminal
from explorer.jobs import estimate, head, speeds
from explorer.spec import catalog, options, sweepfile
from explorer.spec.request import Request
from explorer.spec.settings import Comparison, RunSpec
from explorer.store import library, local, queue


def _settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """An option for each field of the spec. Values arrive as text, and `options.resolve` checks them."""
    for name in reversed(options.NAMES):
        field, notes = Comparison.model_fields[name], ""
        if name in catalog.CHOICES:
            more = {"dataset": ["an added one"], "model": ["timm:NAME"]}.get(name, [])
            notes += f" Of: {', '.join([*catalog.CHOICES[name], *more])}."
        if not field.is_required() and field.default is not None:
            notes += f" [default: {','.join(map(str, field.default)) if name in options.LISTS else field.default}]"
        kind = "LIST" if name in options.LISTS else "FILE" if name in options.FILES else "VALUE"
        command = click.option(f"--{name.replace('_', '-')}", metavar=kind, help=f"{field.description}{notes}")(command)
    return command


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


@click.command()
@_settings_options
@terminal.on_device
@terminal.as_json
def run(device: str, as_json: bool, **given: str | None) -> None:
    """Run one comparison to its end. Batch size, rate, epochs and class default to what suits the rest."""
    settings = options.resolve_with_files(given)
    request = Request(settings=settings)
    warned = estimate.warning(request)
    terminal.errors.print(warned or estimate.forecast(request))
    jobs = terminal.run_jobs([request], device)
    if speeds.gpu_idle() and (warning := estimate.warning(request)) != warned:  # only a worker can find that out
        terminal.errors.print(warning)
    if as_json:
        _print_runs(jobs)
    elif runs := library.found([spec.id for spec in settings.runs()]):
        notes = [*results.outcomes(runs), results.what_forgot(runs), *results.method(runs)]
        notes.append("Runs: " + ", ".join(f"{run.id} ({run.spec.order}, seed {run.spec.seed})" for run in runs))
        terminal.print_table(results.table(runs).to_dict("records"), "\n".join(filter(None, notes)))
    terminal.settle(jobs)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--ray", "address", metavar="ADDRESS", help="Run on a Ray cluster; 'local' starts one here.")
@click.option("--dry-run", is_flag=True, help="Only count the runs and estimate the time.")
@terminal.on_device
@terminal.as_json
def sweep(file: Path, address: str | None, dry_run: bool, device: str, as_json: bool) -> None:
    """Run the grid in a TOML file, skipping what is done."""
    wanted = sweepfile.read(file)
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
    terminal.settle(jobs)
