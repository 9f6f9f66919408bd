"""Is it really gone: the audits of some runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from explorer.analysis import series
from explorer.answers import outcome
from explorer.answers.record import Answer, Table, Walls
from explorer.charts import exposure, outcomes
from explorer.records import Run
from explorer.reports import Audit
from explorer.store import library
from explorer.wording import audit_table, audits, per_example, results_table


class Audited(NamedTuple):
    series: series.Series
    run: Run
    audit: Audit | None


def one_seed_each(runs: Sequence[Run]) -> list[Audited]:
    """Return a finished run of each series: the first with the fullest audit."""
    chosen = []
    for group in (group for group in series.group(runs) if group.done):
        every = [Audited(group, run, library.audit(run.id)) for run in group.done]
        chosen.append(max(every, key=lambda each: (bool(each.audit and each.audit.per_example), bool(each.audit))))
    return chosen


def _by_reference(chosen: Sequence[Audited]) -> list[list[Audited]]:
    groups = defaultdict(list)
    for each in chosen:
        if audit := each.audit:
            retrained = audit.retrained_weights, audit.retrained is None
            groups[each.run.provenance.base, each.run.forget_name, each.run.spec.precision, retrained].append(each)
    return list(groups.values())


def _exposure_walls(audited: Sequence[Audited]) -> Walls | None:
    found = {each.run.id: each.audit.per_example for each in audited if each.audit and each.audit.per_example}
    if not (walls := outcome.walls([each.run for each in audited if each.run.id in found], play=None)):
        return None
    return replace(walls, exposure={label: found[history.run.id] for label, history in walls.histories.items()})


def _tables(audited: Sequence[tuple[series.Series, Run, Audit]]) -> list[Table]:
    """Return the conclusions, and the measures in a table for each retain sample that they were taken on."""
    conclusions = [
        {"Run": group.label, "Conclusion": audits.finding(run, audit)}
        | ({"Per example": " ".join(per_example.sentences(run, audit.per_example))} if audit.per_example else {})
        for group, run, audit in audited
    ]
    tables = [Table(pd.DataFrame(conclusions).fillna("–"), f"Conclusions for run {audited[0][1].id}", prose=True)]
    for size in dict.fromkeys(audit.sizes.retain_train for _, _, audit in audited):
        own = [(group, run, audit) for group, run, audit in audited if audit.sizes.retain_train == size]
        rows, (_, first, audit) = audit_table.table({f"{g.label}, seed {r.spec.seed}": a for g, r, a in own}), own[0]
        notes = ["Hover over a measure for its definition.", *audits.notes(first, audit)]
        tables.append(Table(rows, f"Audit of run {first.id}", [*notes, *results_table.provenance_notes([first])]))
    return tables if len(audited) > 1 else tables[1:]


def _answer(chosen: Sequence[Audited]) -> Answer:
    audited = [(group, run, audit) for group, run, audit in chosen if audit]
    group, run, audit = audited[0]
    attacked = [(each, found.per_example) for each, _, found in audited if found.per_example]
    if attacked and audit.per_example:
        comparable = [each for each in attacked if each[1].models == audit.per_example.models]
        picture, said = exposure.aucs(comparable), per_example.sentences(run, audit.per_example)
        if len(attacked) > 1:
            said[1:] = per_example.halves_by_run({each.label: found for each, found in attacked})
    else:
        picture = outcomes.recovery([(each, found) for each, _, found in audited])
        said = [audits.finding(run, audit), per_example.WEAKER_TEST]
    claim = audits.claim({each.label: (its_run, found) for each, its_run, found in audited})
    details = [f"{group.label}: {said[0]}", *said[1:]]
    return Answer(claim, details, [picture], walls=_exposure_walls(chosen), tables=_tables(audited))


def is_it_gone(chosen: Sequence[Audited]) -> list[Answer]:
    """Return an answer for each reference model that the runs were audited against."""
    return list(map(_answer, _by_reference(chosen)))
