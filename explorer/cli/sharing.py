"""The commands that take results out, and bring them in."""

import io
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import pandas as pd

from explorer import number_parser
from explorer.analysis import method_table, sample_history
from explorer.analysis.series import MAX_COMPARED
from explorer.answers import sweep as sweep_answers
from explorer.charts import printing
from explorer.charts.method_table import trade_off
from explorer.cli import terminal
from explorer.cli.results import local_run
from explorer.console import errors
from explorer.errors import UserError, first_few
from explorer.loading.sweep_runs import entries_of_requests, entries_of_sweep
from explorer.parsing import sweepfile
from explorer.paths import atomic
from explorer.pieces.metric import Model
from explorer.records.runs import FINAL, Run
from explorer.records.tables import for_export, runs_table
from explorer.spec.request import about_run
from explorer.store import bundles, comparisons, library, shipped, sweeps, weights
from explorer.web import document, reports
from explorer.wording import audits, escaping
from explorer.wording import method_table as table_wording
from explorer.wording.counts import count_with_noun

_FORMS = (
    "Use `export --output F.csv` for a table of runs, `export RUN_ID --samples --output F.csv` for its samples, "
    "`export RUN_ID --output F.safetensors` for its weights (or with `--original` or `--retrained`), "
    "`export RUN_ID… --output F.pdf` (or `--sweep NAME`) for a figure, `export RUN_ID… --output F.zip` for a bundle, "
    "`export --sweep NAME --output F.tex` (or `--table --output F.csv`) for a sweep's table of methods, or "
    "`export RUN_ID… --output F.html` (or `--sweep NAME`, or `--tour`) for a report."
)


class _Sweep(NamedTuple):
    title: str
    runs: list[Run]
    entries: Callable[[], list[method_table.SweepRun]]  # they include the runs that never began


class _Wanted(NamedTuple):
    run_ids: list[str]
    sweep: _Sweep | None
    flags: set[str]
    columns: list[str]  # of a table of methods
    names: dict[str, str]  # for its rows

    @property
    def runs(self) -> list[Run]:
        if self.sweep:
            return self.sweep.runs
        return library.with_matches(library.runs(self.run_ids)) if self.run_ids else library.local_runs()


def _find_sweep(name: str) -> _Sweep:
    if Path(name).is_file():
        asked = sweepfile.read(Path(name))
        runs = comparisons.results(request.settings for request in asked.requests)
        return _Sweep(asked.title, runs, partial(entries_of_requests, asked.requests))
    known = sweeps.listed().values()
    if len(matches := [sweep for sweep in known if name in (sweep.id, sweep.title)]) == 1:
        return _Sweep(matches[0].title, library.sweep_runs(matches[0]), partial(entries_of_sweep, matches[0]))
    if name in shipped.experiments() and not matches:
        title, table = shipped.experiments()[name][0], library.experiment_table(name)
        return _Sweep(title, library.runs_from_table(table), partial(method_table.entries_of_table, library, table))
    listed = first_few([f"{sweep.id} ({sweep.title})" for sweep in matches or known]) or "there are none"
    raise UserError(
        f"'{name[:80]}' is not a sweep file, nor the id or title of one sweep, nor the name of a shipped one. Of those "
        f"here: {listed}."
    )


def _method_tables(wanted: _Wanted) -> list[method_table.MethodTable]:
    """Return a sweep's tables of methods, after auditing those of its runs that lack an audit."""
    assert wanted.sweep
    sweep, entries = wanted.sweep, wanted.sweep.entries()
    lacking = [entry.run for entry in entries if entry.run and entry.state == method_table.NOT_AUDITED]
    if lacking := [run for run in lacking if library.is_runnable(run)]:
        errors.print(f"The table needs audits, so {count_with_noun([len(lacking)], 'run')} will be audited first.")
        terminal.finish_jobs([about_run("audit", run.spec, retrained=library.own_retrained(run.id)) for run in lacking])
        entries = sweep.entries()
    if not (tables := method_table.tables(entries, pooled="separate" not in wanted.flags)):
        raise UserError(
            f"'{sweep.title[:80]}' has no finished run with an audit that the table can use. Run it here with `sweep "
            "FILE` first."
        )
    return table_wording.with_choices(tables, wanted.columns, wanted.names)


def _weights(run_id: str) -> Path:
    if not weights.is_intact(path := weights.run_path(library.runs([run_id])[0].id)):
        run = local_run(run_id, "weights")
        errors.print("The stored weights were dropped or damaged, so the run is repeated.")
        terminal.finish_jobs([about_run("weights", run.spec)])
    for sentence in audits.repeated(weights.repeat(run_id)):
        errors.print(sentence)
    return path


def _reference_weights(of: Model, wanted: _Wanted) -> bytes:
    """Return the original or the retrained model of a run, which is the one that its audit compares with."""
    run = local_run(wanted.run_ids[0], f"{of} model")
    terminal.finish_jobs([about_run("weights", run.spec, of=of, retrained=library.own_retrained(run.id))])
    content = (path := weights.run_path(run.id, of)).read_bytes()
    path.unlink()
    return content


def _samples(runs: list[Run]) -> pd.DataFrame:
    recorded = library.tracked_samples([run.id for run in runs])
    if older := [local_run(run.id, "record of its samples") for run in runs if run.id not in recorded]:
        errors.print("The per-sample outcomes were not recorded, so the run is repeated.")
        terminal.finish_jobs([about_run("pictures", run.spec) for run in older])
    if not (histories := sample_history.load(library, runs)):
        raise UserError("No sample has been measured yet.")
    return sample_history.stored_table(library, histories)


def _contents(wanted: _Wanted) -> document.Document:
    if sweep := wanted.sweep:
        return reports.of_sweep(sweep.title, sweep.runs, sweep.entries())
    return reports.of_tour() if "tour" in wanted.flags else reports.of_runs(wanted.runs)


def _figure(wanted: _Wanted) -> bytes:
    """Draw the chart of a table of methods or else the first one of the report."""
    is_audited = wanted.sweep and sweep_answers.is_mostly_audited(library, runs_table(wanted.sweep.runs))
    if is_audited or "table" in wanted.flags:
        return printing.pdf(*map(trade_off, _method_tables(wanted)))
    answers = (answer for section in _contents(wanted).sections for answer in section.answers.values())
    if (chart := next((chart for answer in answers for chart in answer.picture), None)) is None:
        raise UserError("These runs are answered by a table, and have no figure. Export a report, or some of the runs.")
    return printing.pdf(chart)


def _runs_csv(wanted: _Wanted) -> bytes:
    all_shipped = "cached" in wanted.flags and not (wanted.run_ids or wanted.sweep)
    table = for_export(library.shipped_table() if all_shipped else runs_table(wanted.runs))
    further = [{} if all_shipped else library.further_metrics(run_id) for run_id in table.id]
    table = table.assign(metric=[",".join(values) or None for values in further])
    metrics = pd.DataFrame(further, table.index)
    return escaping.csv(table.merge(metrics, left_index=True, right_index=True, suffixes=("", "_metric")))


def _bundle(wanted: _Wanted) -> bytes:
    runs = [run for run in wanted.runs if wanted.run_ids or run.status in FINAL]
    file, title = io.BytesIO(), wanted.sweep.title if wanted.sweep else None
    bundles.write(file, runs, title, "own_pictures" in wanted.flags)
    return file.getvalue()


# By suffix and by the flag that chooses it: what it can be made of, and how. "all" is when nothing is named.
_FORMATS: dict[tuple[str, str], tuple[str, Callable[[_Wanted], bytes | Path]]] = {
    (".csv", ""): ("run runs sweep all", _runs_csv),
    (".csv", "samples"): ("run runs sweep", lambda wanted: escaping.csv(_samples(wanted.runs))),
    (".csv", "table"): ("sweep", lambda wanted: escaping.csv(table_wording.numbers(_method_tables(wanted)))),
    (".tex", "table"): ("sweep", lambda wanted: table_wording.as_latex(_method_tables(wanted)).encode()),
    (".html", ""): (
        "run runs sweep",
        lambda wanted: document.render(_contents(wanted), "own_pictures" in wanted.flags),
    ),
    (".html", "tour"): ("all", lambda wanted: document.render(_contents(wanted))),
    (".pdf", ""): ("run runs sweep", _figure),
    (".pdf", "table"): ("sweep", _figure),
    (".zip", ""): ("run runs sweep all", _bundle),
    (".safetensors", ""): ("run", lambda wanted: _weights(wanted.run_ids[0])),
    (".safetensors", "original"): ("run", partial(_reference_weights, "original")),
    (".safetensors", "retrained"): ("run", partial(_reference_weights, "retrained")),
}
# The other flags, and the suffixes that they go with.
_MODIFIERS = {"own_pictures": (".html", ".zip"), "cached": (".csv", ".tex", ".html", ".safetensors", ".pdf")}
_MODIFIERS["separate"] = (".csv", ".tex", ".pdf")


@click.command()
@click.argument("run_ids", nargs=-1)
@click.option("--sweep", metavar="NAME", help="The runs of a sweep: its file, id or title, or a shipped one's name.")
@click.option("--cached", is_flag=True, help="The shipped runs instead of the local ones.")
@click.option("--samples", is_flag=True, help="A row for each forget sample of the runs.")
@click.option("--table", is_flag=True, help="The sweep's table of methods, which a .tex file always holds.")
@click.option("--separate", is_flag=True, help="A table of methods for each forget set, instead of one over all.")
@click.option(
    "--columns", metavar="LIST", default="", help="The columns of that table, by their names in its CSV file."
)
@click.option("--rename", metavar="OLD=NEW", multiple=True, help="Another name for one of its rows.")
@click.option("--original", is_flag=True, help="The weights of the run's original model.")
@click.option("--retrained", is_flag=True, help="The weights of the model that was retrained without its forget set.")
@click.option("--tour", is_flag=True, help="The tour, as one page (.html).")
@click.option(
    "--own-pictures",
    "--own-text",
    "own_pictures",
    is_flag=True,
    help="Put your own dataset's images or text into a report, or what a model wrote of it into a bundle.",
)
@click.option("--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
def export(
    run_ids: tuple[str, ...], sweep: str | None, output: Path, columns: str, rename: tuple[str, ...], **switches: bool
) -> None:
    """Write a report (.html), runs (.csv), a figure (.pdf), a table (.tex), a bundle (.zip) or weights."""
    suffix, named = output.suffix.lower(), number_parser.words(" ".join(run_ids))
    if len(named) == 1 and named[0] in sweeps.listed() and not sweep:
        sweep = named.pop()
    flags = {name for name, is_on in switches.items() if is_on} | ({"table"} if suffix == ".tex" else set())
    flag = " ".join(name for name in flags if suffix not in _MODIFIERS.get(name, ()))
    subjects, make = _FORMATS.get((suffix, flag), ("", _runs_csv))
    if ("sweep" if sweep else ["all", "run", "runs"][min(2, len(named))]) not in subjects.split() or (named and sweep):
        raise UserError(_FORMS)
    if not output.parent.is_dir():
        raise UserError(f"There is no folder {output.parent}. Create it first.")
    names = {old.strip(): new.strip() for old, _, new in (renaming.rpartition("=") for renaming in rename)}
    if not all(old and new for old, new in names.items()):
        raise UserError("Give a row another name as OLD=NEW, such as: --rename 'NegGrad+=NG+'")
    if (columns or names or "separate" in flags) and not (sweep and ("table" in flags or suffix == ".pdf")):
        raise UserError("--columns, --rename and --separate are for a sweep's table of methods. Add --table.")
    content = make(_Wanted(named, _find_sweep(sweep) if sweep else None, flags, number_parser.names(columns), names))
    with atomic(output) as scratch:
        shutil.copyfile(content, scratch) if isinstance(content, Path) else scratch.write_bytes(content)


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_bundle(file: Path) -> None:
    """Open a bundle from another machine. It needs neither the data nor torch, and overwrites nothing."""
    taken = bundles.import_bundle(bundles.read(file))
    where = f"sweeps?experiment={taken.sweep}" if taken.sweep else f"compare?runs={','.join(taken.ids[:MAX_COMPARED])}"
    click.echo(f"{taken}\nIn the app, open /{where}")
