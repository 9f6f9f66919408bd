"""The commands about finished runs."""

import json
from pathlib import Path

import click

from explorer import number_parser
from explorer.analysis import lookup
from explorer.cli import terminal
from explorer.console import errors
from explorer.errors import UserError
from explorer.jobs import estimate, removal
from explorer.parsing.command_line import command_line
from explorer.parsing.files import with_metrics
from explorer.records.runs import Run
from explorer.spec import catalog, per_example
from explorer.spec.comparison import title
from explorer.spec.request import Request
from explorer.store import library, sweeps, weights
from explorer.wording import audit_table, audits, results_table

_LISTED = ("dataset", "model", "method", "order", "seed", "batch_size", "lr", "batchnorm")


def local_run(run_id: str, lacking: str) -> Run:
    (run,) = library.runs([run_id.strip()])
    if run.shipped:
        again = command_line(run.spec.comparison(), lookup.local_forget_name(run))
        raise UserError(f"This shipped run carries no {lacking}. Run the same settings here first:\n{again}")
    if not library.is_runnable(run):
        raise UserError(
            f"Run {run.id} has no {lacking} here, and this machine lacks its data, its model or the original weights "
            "that it started from. Launch the same settings here, and use the new run."
        )
    if run.status != "done":
        raise UserError(f"Run {run.id} has no final model: its status is {run.status}.")
    return run


def _is_audited(run_id: str, each_example: bool, models: int | None) -> bool:
    """Without a number of models, a shipped per-example audit will do, and so will one with the default or more."""
    (run,), known = library.runs([run_id]), library.audit(run_id)
    if known is None or not each_example:
        return known is not None
    if known.per_example is None or models is not None:
        return known.per_example is not None and known.per_example.trained == models
    return run.shipped or known.per_example.trained >= per_example.model_count(run.spec.dataset)


@click.command()
@click.argument("run_id")
@click.option("--again", is_flag=True, help="Repeat an audit that an older version made with fewer or other tests.")
@click.option(
    "--retrained",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own model, trained without the forget set, to compare with.",
)
@click.option("--per-example", "each_example", is_flag=True, help="Attack each sample against many retrained models.")
@click.option("--models", type=int, help="How many original and retrained models that takes: 16 on digits, else 8.")
@click.option("--metric", metavar="LIST", help="Further metrics: kl, or FILE.py:NAME.")
@terminal.device_option
@terminal.json_option
def audit(
    run_id: str,
    again: bool,
    retrained: Path | None,
    each_example: bool,
    models: int | None,
    metric: str | None,
    device: str,
    as_json: bool,
) -> None:
    """Test whether a run really forgot."""
    run_id = run_id.strip()
    each_example = each_example or models is not None
    if again or retrained or metric or not _is_audited(run_id, each_example, models):
        earlier = library.own_retrained(run_id) if metric else None
        own = weights.save_user_weights(retrained) if retrained else earlier
        settings = local_run(run_id, "per-example audit" if each_example else "audit").spec.comparison()
        settings = with_metrics(settings, metric or "")
        plain_audit = [Request(kind="audit", settings=settings)]
        *first, last = per_example.requests(settings, models) if each_example else plain_audit
        requests = [*first, last.model_copy(update={"retrained": own})]
        errors.print(estimate.forecast(*requests))
        terminal.finish_jobs(requests, device)
    (run,), report = library.runs([run_id]), library.audit(run_id)
    assert report  # its job is done
    if as_json:
        click.echo(json.dumps({"id": run.id, "conclusion": audits.conclusion(run, report)} | report.summary()))
        for sentence in [*audits.repeated(report.repeat), *audits.reference(report)]:
            errors.print(sentence)
    else:
        click.echo(audits.conclusion(run, report))
        rows = audit_table.table({"Unlearned": report}).drop(columns="Definition").to_dict("records")
        terminal.print_table(rows, "\n".join([*audits.notes(run, report), *results_table.provenance_notes([run])]))


@click.command("list")
@terminal.json_option
def list_runs(as_json: bool) -> None:
    """Show the runs and sweeps on this machine, newest first."""
    runs = library.local_runs()
    if as_json:
        for run in runs:
            click.echo(json.dumps(run.summary()))
        return
    methods = catalog.method_labels(run.spec.method_name for run in runs)
    rows = [
        {"Id": run.id, "Status": "changed nothing" if run.changed_nothing else run.status}
        | {title(name): catalog.label(name, getattr(run.spec, name)) for name in _LISTED}
        | {title("method"): methods[run.spec.method_name]}
        | {"Forgets": run.forget_name}
        | {"Forget / retain": f"{end.forget:.1f} / {end.retain:.1f}" if (end := run.final) else "–"}
        for run in runs
    ]
    named = [f"Sweep {sweep.id}: {sweep.title}" for sweep in sweeps.listed().values()]
    terminal.print_table(rows, "\n".join(named) if runs else "There are no runs on this machine yet.")


@click.command()
@click.argument("run_ids", nargs=-1, required=True)
@terminal.yes_option
def delete(run_ids: tuple[str, ...], yes: bool) -> None:
    """Free the space of some runs."""
    runs = library.runs(number_parser.words(" ".join(run_ids)))
    terminal.confirm(removal.describe_run_deletion(runs), yes)
    removal.delete_runs(runs)
