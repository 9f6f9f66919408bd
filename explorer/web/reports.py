"""What goes into the report of some runs, of a sweep, and of the tour."""

from collections.abc import Sequence
from dataclasses import replace

from explorer.analysis import experiments, method_table, repeating, series
from explorer.answers import audit, cause, order, outcome, sweep, tour
from explorer.answers.record import Answer, Table
from explorer.charts import histograms, paths
from explorer.errors import UserError
from explorer.records import Run, ids
from explorer.spec import catalog, user_methods
from explorer.spec.settings import title
from explorer.store import library
from explorer.web.document import Document, Section
from explorer.wording import differences, results_table
from explorer.wording.counts import join_with_and

MAX_COMMANDS = 30
MAX_TABLED_RUNS = 2000


def _section(question: str, answer: Answer) -> Section:
    return Section(question, {"": answer})


def _with_figures(heading: str, sections: Sequence[Section], runs: Sequence[Run]) -> Document:
    settings = [differences.shared(runs), *differences.warnings(runs)]
    if len(runs) > MAX_TABLED_RUNS:
        settings.append(f"The table has the first {MAX_TABLED_RUNS:,} of them. Export a CSV file for all.")
        runs = runs[:MAX_TABLED_RUNS]
    settings += [*results_table.warnings(runs), *results_table.sample_set_notes(runs)]
    tables = [outcome.table(runs)]
    if series.varying(runs):
        tables.append(Table(differences.table(series.group(runs)), "What differs between the runs"))
    commands = repeating.commands(runs)
    if len(commands) > MAX_COMMANDS:
        commands[MAX_COMMANDS:] = [f"# and {len(commands) - MAX_COMMANDS} more"]
    return Document(heading, sections, tables, settings, commands)


def _what_happened(runs: Sequence[Run]) -> Answer:
    answer, curves, typical = outcome.what_happened(runs), outcome.curves(runs), series.representative(runs)
    picture = [paths.over_time(curves, "forget_acc"), paths.plane(curves)]
    scores = library.scores_for_display(typical) if len(series.set_ups(runs)) == 1 else None
    if scores:
        picture += [paths.over_time(curves, "retain_acc")]
        if all(run.weights_only and run.spec.batchnorm == "update" for run in runs):
            picture += [histograms.by_ordering(series.group(runs), scores, library.visits(ids(runs)), remembered=True)]
        else:
            picture += [histograms.plain(scores)]
    details = [*answer.details, *differences.warnings(runs)]
    return replace(answer, details=details, picture=picture, walls=outcome.walls(runs))


def of_runs(runs: Sequence[Run]) -> Document:
    if not 0 < len(runs) <= series.MAX_COMPARED:
        raise UserError(f"A report holds 1 to {series.MAX_COMPARED} runs, and that is {len(runs):,}. Name fewer.")
    runs = library.for_sharing(runs)
    sections = [_section("What happened?", _what_happened(runs))]
    if len({run.spec.order for run in runs}) > 1 and len(series.set_ups(runs, order.RATE_AND_TARGET)) == 1:
        about_orders = _section("Does the order matter?", order.does_it_matter(runs))
        sections.insert(0 if outcome.asked_of(runs) else 1, about_orders)
    if any(run.weights_only for run in runs):
        sections.append(_section("What did the forgetting?", cause.what_did_it(runs)))
    sections += [_section("Is it really gone?", each) for each in audit.is_it_gone(audit.one_seed_each(runs))[:3]]
    models = dict.fromkeys(
        f"{catalog.label('model', run.spec.model)} on {catalog.label('dataset', run.spec.dataset)}" for run in runs
    )
    forgotten = dict.fromkeys(f"'{run.forget_name}'" for run in runs)
    heading = f"{join_with_and(list(models))}, forgetting {join_with_and(list(forgotten))}"
    return _with_figures(heading, sections, runs)


def of_sweep(heading: str, runs: Sequence[Run], entries: Sequence[method_table.Entry]) -> Document:
    entries = [entry._replace(spec=user_methods.for_sharing(entry.spec)) for entry in entries]
    table = library.runs_table(runs := library.for_sharing(runs))
    if (whole := sweep.finished(table)).empty:
        raise UserError(f"No run of '{heading[:80]}' has finished. Run it here with `sweep FILE` first.")
    sections = []
    if sweep.is_mostly_audited(table):
        sections += [_section("How do the methods compare with retraining?", each) for each in sweep.methods(entries)]
    for axis in experiments.axes(whole) or [sweep.EPOCH]:
        rows, _ = sweep.narrow(whole, axis)
        fixed = differences.describe_fixed_settings(rows, axis)
        for answer in sweep.along_axis(rows, axis):
            walls = outcome.walls(library.runs_from_table(rows)) if axis == sweep.EPOCH else None
            answer = replace(answer, notes=[*answer.notes, fixed], walls=walls)
            sections.append(_section(f"By {title(axis).lower()}", answer))
    return _with_figures(heading, sections, runs)


def of_tour() -> Document:
    sections = []
    for step in tour.STEPS:
        choices = step.choices or {None: ""}
        answers = {label: step.show(value).answer for value, label in choices.items()}
        sections.append(Section(step.question, answers, step.introduction, step.control, choices.get(step.usual)))
    return Document("A tour of machine unlearning", sections)
