"""The commands that start runs."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from explorer.analysis import matched_forgetting, sequences, series
from explorer.analysis.order_range import order_range
from explorer.cli import terminal
from explorer.console import errors, progress
from explorer.data import datasets
from explorer.jobs import estimate, ray_startup, speeds
from explorer.parsing import options, sweepfile
from explorer.parsing.files import resolve_with_files
from explorer.pieces.method import METHODS, STEP_MATCHED_VARIANTS
from explorer.pieces.metric import ON_REQUEST
from explorer.records.runs import Match, Run, ids
from explorer.records.trajectories import ByClass
from explorer.spec import catalog
from explorer.spec.comparison import Comparison
from explorer.spec.fields import OTHER_FORMS
from explorer.spec.request import about_run, for_each_original
from explorer.store import comparisons, library, queue, sweeps
from explorer.wording import batchnorm_ablation, results_table, significance
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording import order_range as range_wording
from explorer.wording.counts import mean_and_std
from explorer.wording.sequences import recovery_sentence


def _join_values(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ", ".join(values) or None


def _settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add an option for each field of the spec. Values arrive as text, and `options.resolve` checks them."""
    for name in reversed(options.NAMES):
        field, notes = Comparison.model_fields[name], ""
        if name in catalog.CHOICES:
            more = ["an added one"] if name == "dataset" else OTHER_FORMS.get(name, ())
            notes += f" Of: {', '.join([*catalog.CHOICES[name], *more])}."
        if not field.is_required() and field.default not in (None, ()) and name != "schedule":
            notes += f" [default: {','.join(map(str, field.default)) if name in options.LISTS else field.default}]"
        kind = "LIST" if name in options.LISTS else "FILE" if name in options.FILES else "VALUE"
        more_options: dict[str, Any] = {"metavar": kind}
        if name == "param":
            notes = " They are listed below."
            more_options = {"metavar": "NAME=VALUE", "multiple": True, "callback": _join_values}
        option = click.option(f"--{name.replace('_', '-')}", help=f"{field.description}{notes}", **more_options)
        command = option(command)
    return command


def _print_runs(jobs: Sequence[queue.Job]) -> None:
    """Print one JSON object for each run, whether or not it got to start. One that has no rate yet has no id either."""
    lines: dict[object, dict[str, object]] = {}
    for job in (job for job in jobs if job.request.kind == "comparison"):
        settings = job.request.settings
        info = datasets.describe(settings.dataset, settings.revision)
        begun = {(run.spec.order, run.spec.seed): run for run in comparisons.results_of_jobs([job])}
        for spec in settings.runs():
            blank = {"id": spec.id, "status": job.status, **spec.for_export(info.classes), "steps": 0}
            blank["forget_size"] = sum(spec.forget_set.sizes(info.counts(spec.training)[0]))
            blank |= dict.fromkeys(("backend", "drift", "original", "final", *Match.model_fields))
            if settings.searches():
                blank |= {"id": None, "lr": None, "match_forget": settings.match_forget, "matched": False}
            run = begun.get((spec.order, spec.seed))
            measured = library.further_metrics(run.id, settings.metric) if run else {}
            line = (run.summary() if run else blank) | {"metric": list(settings.metric), "metrics": measured}
            lines[settings.key_of(spec)] = line if settings.metric else lines.get(settings.key_of(spec), line)
    for line in lines.values():
        click.echo(json.dumps(line))


def _print_result(runs: Sequence[Run]) -> None:
    notes = [*results_table.warnings(runs), *results_table.sample_set_notes(runs)]
    notes += filter(None, [recovery_sentence(sequences.recoveries(runs, library.table(ByClass, ids(runs))))])
    if computed := [(run.spec.order, order) for run in runs if (order := library.found_order(run))]:
        if len({run.provenance.base for run in runs}) == 1:
            spanned = order_range(runs, computed, runs[0].target or 0)
            notes += [range_wording.sentence(spanned), *range_wording.against_shuffles(spanned)]
        notes += [range_wording.CAVEAT, *(range_wording.origin(*pair) for pair in computed)]
    if runs[0].target is not None:
        judged = matched_forgetting.verdict(matched_forgetting.curves(runs), runs[0].target)
        notes += [matched_wording.sentence(judged), *matched_wording.equivalent_rates(judged)]
        pairs = significance.pairs(judged.pairs, "").to_numpy()
        notes += [
            f"{orders}: {points} points of {judged.words.retain}. {verdict}." for orders, points, verdict in pairs
        ]
    notes += [*batchnorm_ablation.ablation_sentences(runs), *results_table.provenance_notes(runs)]
    notes.append(
        "Runs: " + ", ".join(f"{run.id} ({catalog.order_name(run.spec.order)}, seed {run.spec.seed})" for run in runs)
    )
    terminal.print_table(results_table.table(runs).to_dict("records"), "\n".join(notes))


def _print_metrics(runs: Sequence[Run], names: Sequence[str]) -> None:
    for metric in map(ON_REQUEST.__getitem__, names):
        by_series = {
            group.label: [library.further_metrics(run.id, names).get(metric.printed_name) for run in group.runs]
            for group in series.group(runs)
        }
        values = (
            f"{label} {mean_and_std([v for v in own if v is not None], metric.digits)}"
            for label, own in by_series.items()
        )
        click.echo(f"{metric.label}: {', '.join(values)}.")


def _parameters_help() -> str:
    """Return a paragraph for each method that has parameters. Click leaves one that starts with \\b as it is."""
    methods = [*METHODS.values(), *STEP_MATCHED_VARIANTS.values()]
    return "\n\n".join(
        "\n  ".join([f"\b\nParameters of {catalog.method_name(method.name, method.schedule)}:", *lines])
        for method in methods
        if (lines := method.parameter_help())
    )


@click.command(epilog=_parameters_help())
@_settings_options
@terminal.device_option
@terminal.json_option
def run(device: str, as_json: bool, **given: str | None) -> None:
    """Run one comparison to its end. Batch size, rate, epochs and class default to what suits the rest."""
    settings = resolve_with_files(given)
    asked = for_each_original(settings)
    warned = estimate.warning(*asked)
    errors.print(warned or estimate.forecast(*asked))
    jobs = terminal.run_jobs(asked, device)
    if speeds.gpu_idle() and (warning := estimate.warning(*asked)) != warned:  # only a worker can find that out
        errors.print(warning)
    runs = comparisons.results_of_jobs(jobs)
    if settings.metric and all(job.status == "done" for job in jobs):
        jobs += terminal.run_jobs([about_run("audit", run.spec, settings.metric) for run in runs if run.final], device)
    if as_json:
        _print_runs(jobs)
    elif runs:
        _print_result(runs)
        _print_metrics(runs, settings.metric)
    terminal.exit_on_failure(jobs)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--ray", "address", metavar="ADDRESS", help="Run on a Ray cluster; 'local' starts one here.")
@click.option("--dry-run", is_flag=True, help="Only count the runs and estimate the time.")
@terminal.device_option
@terminal.json_option
def sweep(file: Path, address: str | None, dry_run: bool, device: str, as_json: bool) -> None:
    """Run the grid in a TOML file, skipping what is done."""
    wanted = sweepfile.read(file)
    runs = len(wanted.runs())
    left = estimate.unfinished_runs(wanted.requests)
    seconds = estimate.total_seconds(wanted.requests)
    count = f"{runs:,} runs, {left:,} still to do, in roughly {estimate.format_duration(seconds)} on this machine."
    if dry_run:
        click.echo(json.dumps({"runs": runs, "to_do": left, "seconds": round(seconds)}) if as_json else count)
        return
    errors.print(count)
    if warning := estimate.warning(*wanted.requests):
        errors.print(warning)
    if address:
        # Ray prints its warnings to stdout.
        with progress() as show, redirect_stdout(sys.stderr), ray_startup.connected(address):
            from explorer.jobs import ray_driver

            terminal.stop_on_signals()  # Ray has put its own handler in place
            jobs = ray_driver.sweep(wanted, show)
    else:
        jobs = terminal.run_jobs(wanted.requests, device, wanted.title)
    for kept in sweeps.listed().values():
        if {*kept.jobs} == {job.id for job in jobs}:
            library.sweep_table(kept)  # so that its page opens at once
    if as_json:
        _print_runs(jobs)
    else:
        begun = comparisons.results_of_jobs(jobs)
        statuses = Counter(run.status for run in begun).most_common()
        click.echo(", ".join(f"{n} {status}" for status, n in statuses) + f" of {runs} runs.")
        if missed := sum(not run.match.matched for run in begun if run.match):
            click.echo(f"In {missed} of them no rate met the target. --json says why.")
    terminal.exit_on_failure(jobs)
