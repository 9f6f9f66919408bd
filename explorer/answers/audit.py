"""Is it really gone: the audits of some runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from explorer.analysis import series
from explorer.answers import outcome
from explorer.answers.record import Answer, Table, Walls
from explorer.charts import exposure, outcomes
from explorer.records.audits import Audit
from explorer.records.library import Library
from explorer.records.runs import Run
from explorer.wording import audit_table, audits, per_example, results_table


class Audited(NamedTuple):
    series: series.Series
    run: Run
    audit: Audit | None


def finished(library: Library, runs: Sequence[Run]) -> list[Audited]:
    return [Audited(group, run, library.audit(run.id)) for group in series.group(runs) for run in group.done]


def one_seed_each(every: Sequence[Audited]) -> list[Audited]:
    """Return a run of each series, for what is too much to do for every seed: the first with the fullest audit."""
    return [
        max(own, key=lambda entry: (bool(entry.audit and entry.audit.per_example), bool(entry.audit)))
        for _, own in groupby(every, lambda entry: entry.series.label)
    ]


def _name(group: series.Series, run: Run) -> str:
    return f"{group.label}, seed {run.spec.seed}" if len(group.done) > 1 else group.label


def _by_reference(chosen: Sequence[Audited]) -> list[list[Audited]]:
    groups = defaultdict(list)
    for entry in chosen:
        if audit := entry.audit:
            retrained = audit.retrained_weights, audit.retrained is None
            groups[entry.run.provenance.base, entry.run.forget_name, entry.run.spec.precision, retrained].append(entry)
    return list(groups.values())


def _exposure_walls(library: Library, audited: Sequence[Audited]) -> Walls | None:
    attacks = {entry.run.id: entry.audit.per_example for entry in audited if entry.audit and entry.audit.per_example}
    if not (walls := outcome.walls(library, [entry.run for entry in audited if entry.run.id in attacks], play=None)):
        return None
    return replace(walls, exposure={label: attacks[history.run.id] for label, history in walls.histories.items()})


def _tables(audited: Sequence[tuple[series.Series, Run, Audit]]) -> list[Table]:
    """Return the conclusions, and the measures in a table for each retain sample that they were taken on."""
    conclusions = [
        {"Run": _name(group, run), "Conclusion": audits.finding(run, audit)}
        | ({"Per example": " ".join(per_example.sentences(run, audit.per_example))} if audit.per_example else {})
        for group, run, audit in audited
    ]
    tables = [Table(pd.DataFrame(conclusions).fillna("–"), f"Conclusions for run {audited[0][1].id}", prose=True)]
    for size in dict.fromkeys(audit.sizes.retain_train for _, _, audit in audited):
        own = [(group, run, audit) for group, run, audit in audited if audit.sizes.retain_train == size]
        rows = audit_table.table({f"{group.label}, seed {run.spec.seed}": audit for group, run, audit in own})
        _, first, audit = own[0]
        notes = ["Hover over a measure for its definition.", *audits.notes(first, audit)]
        tables.append(Table(rows, f"Audit of run {first.id}", [*notes, *results_table.provenance_notes([first])]))
    return tables if len(audited) > 1 else tables[1:]


def _answer(library: Library, chosen: Sequence[Audited]) -> Answer:
    """Judge every audited seed. The details are of the run that comes off worst."""
    audited = [(group, run, audit) for group, run, audit in chosen if audit]
    attacked = [entry for entry in audited if entry[2].per_example]
    worst, run, audit = min(attacked or audited, key=lambda entry: audits.rank(*entry[1:]))
    if audit.per_example:
        by_series = [(entry.series, entry.audit and entry.audit.per_example) for entry in one_seed_each(chosen)]
        attacks = [(group, attack) for group, attack in by_series if attack]
        comparable = [pair for pair in attacks if pair[1].models == audit.per_example.models]
        picture, said = exposure.aucs(comparable), per_example.sentences(run, audit.per_example)
        if len(attacks) > 1:
            said[1:] = per_example.halves_by_run({group.label: attack for group, attack in attacks})
    else:
        picture = outcomes.recovery([(group, report) for group, _, report in audited])
        said = [audits.finding(run, audit), *audits.weaker_test(run)]
    groups = {group.label: group for group, _, _ in audited}
    notes = ["Bars are means over the audited seeds."] * (len(audited) > len(groups) and not attacked)
    base = audited[0][1].provenance.base
    same_base = [run for group in groups.values() for run in group.done if run.provenance.base == base]
    if len(audited) < len(same_base):
        notes.append(f"This is of the {len(audited)} of {len(same_base)} runs that have an audit.")
    claim = audits.claim([(group.label, own, report) for group, own, report in audited])
    details = [f"{_name(worst, run)}: {said[0]}", *said[1:]]
    walls = _exposure_walls(library, one_seed_each(chosen))
    return Answer(claim, details, [picture], notes=notes, walls=walls, tables=_tables(audited))


def is_it_gone(library: Library, runs: Sequence[Run]) -> list[Answer]:
    """Return an answer for each reference model that the runs were audited against."""
    return [_answer(library, chosen) for chosen in _by_reference(finished(library, runs))]
