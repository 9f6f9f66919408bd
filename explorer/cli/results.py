"""The commands about finished runs."""

import json
import shutil
from pathlib import Path

import click

from explorer.analysis import lookup
from explorer.cli import terminal
from explorer.errors import UserError
from explorer.jobs import estimate
from explorer.paths import atomic
from explorer.records import Run
from explorer.spec import options
from explorer.spec.request import Request
from explorer.store import library, weights
from explorer.wording import audits, ends, escaping


def _local_run(run_id: str, lacking: str) -> Run:
    (run,) = library.runs([run_id.strip()])
    if run.shipped:
        again = options.command_line(run.spec.comparison(), lookup.class_here(run))
        raise UserError(f"This shipped run carries no {lacking}. Run the same settings here first:\n{again}")
    if run.status != "done":
        raise UserError(f"Run {run.id} has no final model: its status is {run.status}.")
    return run


@click.command()
@click.argument("run_id")
@click.option("--again", is_flag=True, help="Repeat an audit that is too old to have relearning.")
@terminal.on_device
@terminal.as_json
def audit(run_id: str, again: bool, device: str, as_json: bool) -> None:
    """Test whether a run really forgot."""
    run_id = run_id.strip()
    if again or library.audit(run_id) is None:
        request = Request(kind="audit", settings=_local_run(run_id, "audit").spec.comparison())
        terminal.errors.print(estimate.forecast(request))
        terminal.settle(terminal.run_jobs([request], device))
    (run,), report = library.runs([run_id]), library.audit(run_id)
    assert report  # its job is done
    if as_json:
        click.echo(json.dumps({"id": run.id} | report.model_dump()))
        for sentence in audits.repeated(report.repeat):
            terminal.errors.print(sentence)
    else:
        rows = audits.table({"Unlearned": report}).drop(columns="Definition").to_dict("records")
        terminal.print_table(rows, "\n".join([*audits.notes(run, report), *ends.method([run])]))


@click.command()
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
            scratch.write_bytes(
                escaping.csv(library.outward(library.shipped_table() if cached else library.local_table()))
            )
            return
        run = _local_run(run_id, "weights")
        if not weights.whole(weights.run_path(run.id)):
            terminal.errors.print("The stored weights were dropped or damaged, so the run is repeated.")
            terminal.settle(terminal.run_jobs([Request(kind="weights", settings=run.spec.comparison())]))
        for sentence in audits.repeated(weights.repeat(run.id)):
            terminal.errors.print(sentence)
        shutil.copyfile(weights.run_path(run.id), scratch)
