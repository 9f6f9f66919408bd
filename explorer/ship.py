"""Builds the shipped cache from its sweep files: `python -m explorer.ship [--add] [NAME ...]`. For maintainers."""

import click

from explorer.analysis import lookup, theory
from explorer.cli import terminal
from explorer.errors import UserError, reported
from explorer.paths import CACHE
from explorer.records import Record, Report, Run, audit_id, search_id
from explorer.spec import sweepfile
from explorer.spec.request import Request
from explorer.spec.settings import Comparison, Origin, RateSearch
from explorer.store import comparisons, library, local, shipped, tensors, weights


def _carry_out(requests: list[Request], title: str | None = None) -> None:
    jobs = terminal.run_jobs(requests, sweep_title=title)
    if unfinished := [job for job in jobs if job.status != "done"]:
        raise UserError(f"Nothing was written: {unfinished[0].error or unfinished[0].status}")


def _check_base(settings: Comparison) -> None:
    """Refuse a base whose weights differ from those that shipped runs started from, before hours go into it."""
    if not (path := weights.base_path(settings.base.id)).exists():
        _carry_out([Request(kind="scores", settings=settings)])
    here = tensors.digest(tensors.load(path)[0])
    runs = lookup.where(library.shipped_table(), **settings.model_dump(include=set(Origin.model_fields)))
    if others := set(runs.base) - {here}:
        raise UserError(
            f"This machine trained base {here}, and the shipped runs of {settings.model} on {settings.dataset} start "
            f"from {others.pop()}. Give the sweep another base_seed, or rebuild all of their experiments together, "
            "without --add."
        )


def _with_weights(record: Record, runs: list[Run]) -> Record:
    """Key a shipped search or audit by the weights of its run, as the store does."""
    if not isinstance(record, Report):
        return record
    for run in runs:
        if record.id == audit_id(run.id):
            return Report(id=record.id, body=record.body | {"base": run.provenance.base})
        if record.id.startswith(RateSearch(run.spec, 0).family):
            return Report(id=search_id(record.id.partition("@")[0], run.provenance.base), body=record.body)
    return record


def adopt(sweep: sweepfile.Sweep) -> None:
    """Copy into the store the shipped experiments that start from a sweep's bases, and so may hold its runs."""
    for settings in {request.settings.base: request.settings for request in sweep.requests}.values():
        _check_base(settings)
    bases = {request.settings.base for request in sweep.requests}
    for name, (_, ids) in shipped.experiments().items():
        if any(run.spec.base in bases for run in shipped.runs(ids).values()):
            records = shipped.read(shipped.RESULTS / name)
            runs = [record for record in records if isinstance(record, Run) and record.final]
            local.write([*(_with_weights(record, runs) for record in records), *(run.ablation for run in runs)])


@click.command()
@click.argument("names", nargs=-1)
@click.option("--add", is_flag=True, help="Keep the runs that are shipped already, and compute only the rest.")
def main(names: tuple[str, ...], add: bool) -> None:
    """Run the named sweep files of cache/sweeps, or all of them, and write their results to cache/results."""
    files = CACHE / "sweeps"
    with reported(terminal.exit_with_error):
        for name in names or ["theory", *sorted(path.stem for path in files.glob("*.toml"))]:
            sweep = (
                sweepfile.Sweep("Theory", theory.shipped())
                if name == "theory"
                else sweepfile.read(files / f"{name}.toml")
            )
            if add:
                adopt(sweep)
            _carry_out(sweep.requests, sweep.title)
            shown = [request for request in sweep.requests if request.kind != "reference"]
            shipped.write(shipped.RESULTS / name, sweep.title, comparisons.all_records(shown))


if __name__ == "__main__":
    main()
