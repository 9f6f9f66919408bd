"""The commands that take results out, and bring them in."""

import shutil
from pathlib import Path

import click
import pandas as pd

from explorer.analysis import sample_history
from explorer.analysis.series import MAX_COMPARED
from explorer.cli import terminal
from explorer.cli.results import local_run
from explorer.console import errors
from explorer.errors import UserError, first_few
from explorer.paths import atomic
from explorer.records import FINAL, Run
from explorer.spec import number_parser, sweepfile
from explorer.spec.request import Request
from explorer.store import bundles, comparisons, library, sweeps, weights
from explorer.wording import audits, escaping, sharing

_FORMS = (
    "Use `export --output F.csv` for a table of runs, `export RUN_ID --samples --output F.csv` for its samples, "
    "`export RUN_ID --output F.safetensors` for its weights, or `export RUN_ID… --output F.zip` for a bundle."
)


def _of_sweep(name: str) -> tuple[list[Run], str]:
    if Path(name).is_file():
        asked = sweepfile.read(Path(name))
        return comparisons.results(request.settings for request in asked.requests), asked.title
    known = sweeps.listed().values()
    if len(found := [sweep for sweep in known if name in (sweep.id, sweep.title)]) != 1:
        listed = first_few([f"{sweep.id} ({sweep.title})" for sweep in found or known]) or "there are none"
        raise UserError(
            f"'{name[:80]}' is not a sweep file, nor the id or title of one sweep. Of those here: {listed}."
        )
    return library.sweep_runs(found[0]), found[0].title


def _weights(run_id: str) -> Path:
    if not weights.is_intact(path := weights.run_path(library.runs([run_id])[0].id)):
        run = local_run(run_id, "weights")
        errors.print("The stored weights were dropped or damaged, so the run is repeated.")
        terminal.exit_on_failure(terminal.run_jobs([Request(kind="weights", settings=run.spec.comparison())]))
    for sentence in audits.repeated(weights.repeat(run_id)):
        errors.print(sentence)
    return path


def _samples(runs: list[Run]) -> pd.DataFrame:
    recorded = library.tracked_samples([run.id for run in runs])
    if older := [local_run(run.id, "record of its samples") for run in runs if run.id not in recorded]:
        errors.print("The samples' fates were not recorded, so the run is repeated.")
        terminal.exit_on_failure(
            terminal.run_jobs([Request(kind="pictures", settings=run.spec.comparison()) for run in older])
        )
    if not (found := sample_history.load(runs)):
        raise UserError("No sample has been measured yet.")
    return sample_history.stored_table(found)


@click.command()
@click.argument("run_ids", nargs=-1)
@click.option("--sweep", metavar="NAME", help="The runs of a sweep: its file, id or title.")
@click.option("--cached", is_flag=True, help="The shipped runs instead of the local ones.")
@click.option("--samples", is_flag=True, help="A row for each forget sample of the runs.")
@click.option("--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
def export(run_ids: tuple[str, ...], sweep: str | None, cached: bool, samples: bool, output: Path) -> None:
    """Write runs as a table (.csv) or a bundle (.zip), or one run's final weights (.safetensors)."""
    kind, ids, title = output.suffix.lower(), number_parser.words(" ".join(run_ids)), None
    if len(ids) == 1 and ids[0] in sweeps.listed() and not sweep:
        sweep = ids.pop()
    fitting = {
        ".csv": ids or sweep or not samples,
        ".zip": not (samples or cached),
        ".safetensors": len(ids) == 1 and not samples,
    }
    if not fitting.get(kind) or (ids and sweep):
        raise UserError(_FORMS)
    if not output.parent.is_dir():
        raise UserError(f"There is no folder {output.parent}. Create it first.")
    runs = library.with_matches(library.runs(ids)) if ids else [] if cached else library.local_runs()
    if sweep:
        runs, title = _of_sweep(sweep)
    with atomic(output) as scratch:
        if kind == ".safetensors":
            shutil.copyfile(_weights(ids[0]), scratch)
        elif kind == ".zip":
            bundles.write(scratch, [run for run in runs if ids or run.status in FINAL], title)
        elif samples:
            scratch.write_bytes(escaping.csv(_samples(runs)))
        else:
            table = library.shipped_table() if cached and not (ids or sweep) else library.runs_table(runs)
            scratch.write_bytes(escaping.csv(library.for_export(table)))


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_bundle(file: Path) -> None:
    """Open a bundle from another machine. It needs neither the data nor torch, and overwrites nothing."""
    taken = bundles.import_bundle(bundles.read(file))
    where = f"sweeps?experiment={taken.sweep}" if taken.sweep else f"compare?runs={','.join(taken.ids[:MAX_COMPARED])}"
    click.echo(f"{sharing.imported(taken)}\nIn the app, open /{where}")
