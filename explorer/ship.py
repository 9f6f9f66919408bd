"""Builds the shipped cache from its sweep files: `python -m explorer.ship [--add] [NAME ...]`. For maintainers."""

import click

from explorer.analysis import lookup
from explorer.cli import terminal
from explorer.data import sources
from explorer.errors import UserError, reported
from explorer.parsing import sweepfile
from explorer.parsing.examples import THEORY_MODELS, theory_request
from explorer.paths import CACHE
from explorer.records.keyed import search_id
from explorer.records.runs import SHIPPED, Record, Run, renamed
from explorer.records.searches import Search
from explorer.spec.comparison import Comparison, RateSearch
from explorer.spec.origin import Origin
from explorer.spec.request import Request
from explorer.store import bundles, comparisons, library, local, shipped, tensors, weights


def _carry_out(requests: list[Request], title: str | None = None) -> None:
    jobs = terminal.run_jobs(requests, sweep_title=title)
    if unfinished := [job for job in jobs if job.status != "done"]:
        raise UserError(f"Nothing was written: {unfinished[0].error or unfinished[0].status}")


def _check_original(settings: Comparison) -> None:
    """Refuse an original whose weights differ from those that shipped runs started from, before hours go into it."""
    if not (path := weights.original_path(settings.original.id)).exists():
        _carry_out([Request(kind="scores", settings=settings)])
    here = tensors.digest(tensors.load(path)[0])
    runs = lookup.where(library.shipped_table(), **settings.model_dump(include=set(Origin.model_fields)))
    if others := set(runs.base) - {here}:
        raise UserError(
            f"This machine trained base {here}, and the shipped runs of {settings.model} on {settings.dataset} start "
            f"from {others.pop()}. Give the sweep another base_seed, or rebuild all of their experiments together, "
            "without --add."
        )


def _records_of(run: Run) -> list[Record]:
    """Return all that is shipped of a run. Older searches have no digest of their weights in their ids."""
    records = [*bundles.bundled_run(run).records(), run.ablation, *filter(None, [library.scores_for_display(run)])]
    if run.match and run.target is not None:
        wanted, weights = RateSearch(run.spec, run.target, rounds=run.match.order_rounds).id, run.provenance.base
        if search := shipped.get(Search, search_id(wanted, weights)) or shipped.get(Search, wanted):
            records.append(search.under(search_id(wanted, weights)))
    return records


def adopt(sweep: sweepfile.Sweep) -> None:
    """Copy into the store the shipped experiments that start from a sweep's bases, and so may hold its runs."""
    for settings in {request.settings.original: request.settings for request in sweep.requests}.values():
        _check_original(settings)
    bases = {request.settings.original for request in sweep.requests}
    for name, (_, ids) in shipped.experiments().items():
        if any(run.spec.original in bases for run in shipped.runs(ids).values()):
            runs = library.runs_from_table(library.experiment_table(name))
            records = [record for run in runs for record in _records_of(run)]
            local.write(renamed(record, {run: run.removeprefix(SHIPPED) for run in ids}) for record in records)


@click.command()
@click.argument("names", nargs=-1)
@click.option("--add", is_flag=True, help="Keep the runs that are shipped already, and compute only the rest.")
def main(names: tuple[str, ...], add: bool) -> None:
    """Run the named sweep files of cache/sweeps, or all of them, and write their results to cache/results."""
    files = CACHE / "sweeps"
    with reported(terminal.exit_with_error):
        for name in names or ["theory", *sorted(path.stem for path in files.glob("*.toml"))]:
            sweep = (
                sweepfile.Sweep("Theory", list(map(theory_request, THEORY_MODELS)))
                if name == "theory"
                else sweepfile.read(files / f"{name}.toml")
            )
            if add:
                adopt(sweep)
            _carry_out(sweep.requests, sweep.title)
            shown = [request for request in sweep.requests if request.kind != "reference"]
            records = comparisons.all_records(shown)
            # No one else's text is shipped.
            if any(request.settings.dataset not in sources.EMBEDDED for request in shown):
                records = [*map(bundles.without_text, records)]
            shipped.write(shipped.RESULTS / name, sweep.title, records)


if __name__ == "__main__":
    main()
