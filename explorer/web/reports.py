"""What goes into the report of some runs, of a sweep, and of the tour."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from explorer.analysis import experiments, method_table, series
from explorer.answers import audit, batchnorm_ablation, comparison, order, outcome, sweep, sweep_view, tour
from explorer.answers.choices import NO_CHOICES, Choice, Link, open_sections
from explorer.answers.record import Answer, Table
from explorer.charts import histograms, paths
from explorer.errors import UserError
from explorer.loading import attempts, repeating
from explorer.records.runs import Run, ids
from explorer.records.tables import runs_table
from explorer.records.trajectories import Visit
from explorer.spec import catalog
from explorer.spec.comparison import title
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


def _what_changed(runs: Sequence[Run], link: Link) -> list[Section]:
    """Return the difference from the earlier result that the Run page shows, with that one as faint lines."""
    shown = attempts.load(attempts.shown_in(link))
    if not (shown and (earlier := attempts.reference(link, shown.jobs))):
        return []
    earlier = earlier._replace(settings=earlier.settings.for_sharing())
    behind: dict[str, Any] = {
        "behind": outcome.curves(library, earlier.runs),
        "behind_name": attempts.name_of(link, earlier),
    }
    picture = [paths.over_time(outcome.curves(library, runs), y, **behind) for y in ("forget_acc", "retain_acc")]
    answer = attempts.what_changed(earlier, shown.settings.for_sharing(), runs)
    return [_section("What did the change do?", replace(answer, picture=picture))]


def _what_happened(runs: Sequence[Run], link: Link) -> Answer:
    x, each_seed = comparison.drawing_choices(link)
    answer = outcome.what_happened(library, runs, x, each_seed)
    curves = outcome.curves(library, runs)
    typical = series.representative(runs)
    picture = [paths.over_time(curves, "forget_acc", x, each_seed), paths.plane(curves, each_seed)]
    scores = library.scores_for_display(typical) if len(series.set_ups(runs)) == 1 else None
    if scores:
        picture += [paths.over_time(curves, "retain_acc", x, each_seed)]
        if all(run.weights_only and run.spec.batchnorm == "update" for run in runs):
            visits = library.rows(Visit, ids(runs))
            picture += [histograms.by_ordering(series.group(runs), scores, visits, remembered=True)]
        else:
            picture += [histograms.plain(scores)]
        if runs[0].spec.trains_on_forget:
            picture += [histograms.by_step(series.group(runs), scores, library.rows(Visit, ids(runs)))]
    details = [*answer.details, *differences.warnings(runs)]
    return replace(answer, details=details, picture=picture, walls=outcome.walls(library, runs))


def _sections_by_view(runs: Sequence[Run], link: Link) -> dict[str, list[Section]]:
    views = {
        "paths": [_section("What happened?", _what_happened(runs, link)), *_what_changed(runs, link)],
        "equal": [],
        "cause": [],
    }
    about_orders = comparison.about_orders(library, runs, link, repeating.with_further_runs)
    if len({run.spec.order for run in about_orders.judged}) > 1 or link.get("view") == "equal":
        views["equal"].append(_section("Does the order matter?", about_orders.answer))
    if "matched" in open_sections(link):
        along = order.along_the_run(library, runs, comparison.PASSING.of(link))
        views["equal"].append(_section("Along the run", along))
    if any(run.weights_only for run in runs) or link.get("view") == "cause":
        views["cause"].append(_section("What did the forgetting?", batchnorm_ablation.what_did_it(library, runs)))
    return views | {"audit": [_section("Is it really gone?", answer) for answer in audit.is_it_gone(library, runs)]}


def of_runs(runs: Sequence[Run], link: Link = NO_CHOICES) -> Document:
    """Answer every question about the runs, under the link's choices. The question that it has open comes first."""
    if not 0 < len(runs) <= series.MAX_COMPARED:
        raise UserError(f"A report holds 1 to {series.MAX_COMPARED} runs, and that is {len(runs):,}. Name fewer.")
    runs = library.for_sharing(series.of_one_task(runs))
    views = _sections_by_view(runs, link)
    first = link.get("view", "equal" if outcome.asked_of(library, runs) else "paths")
    sections = [section for name in sorted(views, key=first.__ne__) for section in views[name]]
    models = dict.fromkeys(
        f"{catalog.label('model', run.spec.model)} on {catalog.label('dataset', run.spec.dataset)}" for run in runs
    )
    forgotten = dict.fromkeys(f"'{run.forget_name}'" for run in runs)
    heading = f"{join_with_and(list(models))}, forgetting {join_with_and(list(forgotten))}"
    return replace(_with_figures(heading, sections, runs), picture=link.get("picture", ""))


def of_sweep(
    heading: str, runs: Sequence[Run], entries: Sequence[method_table.SweepRun], link: Link = NO_CHOICES
) -> Document:
    """Give the link's view first, and then the views along the other settings, under the same choices."""
    entries = [entry._replace(spec=entry.spec.for_sharing()) for entry in entries]
    table = runs_table(runs := library.for_sharing(runs))
    if (whole := sweep.finished(table)).empty:
        raise UserError(f"No run of '{heading[:80]}' has finished. Run it here with `sweep FILE` first.")
    sections = []
    if sweep.is_mostly_audited(library, table):
        answers = sweep.methods(library, sweep.method_tables(entries, link))
        sections += [_section("How do the methods compare with retraining?", answer) for answer in answers]
    linked = sweep_view.of_link(library, whole, link)
    other_axes = (axis for axis in experiments.axes(whole) if axis != linked.axis)
    others = [sweep_view.of_link(library, whole, linked.link_along(axis)) for axis in other_axes]
    for view in (linked, *others):
        walls = outcome.walls(library, view.runs_up_close) if view.axis == sweep.EPOCH else None
        for answer in (*view.answers, *view.answers_in_open_sections):
            answer, walls = replace(answer, notes=[*answer.notes, view.description], walls=walls), None
            sections.append(_section(f"By {title(view.axis).lower()}", answer))
    return _with_figures(heading, sections, runs)


def of_tour(link: Link = NO_CHOICES) -> Document:
    sections = []
    for number, step in enumerate(tour.STEPS):
        choices = step.choices or {None: ""}
        answers = {label: step.show(library, value).answer for value, label in choices.items()}
        chosen = Choice("choice", step.control, choices, step.usual).of(link if link.get("step") == str(number) else {})
        sections.append(Section(step.question, answers, step.introduction, step.control, choices[chosen]))
    return Document("A tour of machine unlearning", sections)
