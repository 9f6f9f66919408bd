"""The table that papers print: Original, Retrain and each method, over seeds, with their gaps to Retrain."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any, NamedTuple

import pandas as pd

from explorer.analysis.audits import reference_fault
from explorer.errors import UserError
from explorer.pieces import method_parameters
from explorer.pieces.metric import table_metrics
from explorer.records.audits import Audit
from explorer.records.library import Library
from explorer.records.runs import Run
from explorer.sampling import are_distinct
from explorer.spec import catalog
from explorer.spec.comparison import TUNED, RunSpec

NOT_AUDITED, NO_EFFECT = "not audited", "changed nothing"
_REPEATS = {"seed", "base_seed", "eval_points", "found_order"}  # runs that differ only in these share a row


def compared(*measures: str) -> list[str]:
    """Return the keys of the columns that are held against Retrain's. The original has done no damage."""
    return [column.key for column in table_metrics() if column.measures in (measures or ("forgetting", "damage"))]


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # None for a single figure


class SweepRun(NamedTuple):
    """A run that a sweep asked for."""

    spec: RunSpec
    state: str  # "done", or what is amiss: "collapsed", "diverged", "failed", "not audited" and so on
    has_searched_rate: bool
    target: float | None
    run: Run | None = None
    audit: Audit | None = None
    is_tuned: bool = False


@dataclass(frozen=True)
class Row:
    figures: dict[str, Spread]  # by the keys of the metrics' columns, and "seconds"
    count: int  # of the models behind the figures
    entries: Sequence[SweepRun] = ()  # a method's; Original and Retrain have none

    @property
    def mishaps(self) -> Counter[str]:
        return Counter(entry.state for entry in self.entries if entry.state != "done")

    @property
    def settings(self) -> dict[str, Any]:
        return _row_settings(self.entries[0])


@dataclass(frozen=True)
class MethodTable:
    """The rows of one dataset, model and forget set, which have one reference."""

    runs: list[Run]  # those that were audited
    original: Row
    retrain: Row | None
    fault: str | None  # why there is no Retrain
    methods: list[Row]

    def gaps(self, row: Row) -> dict[str, float]:
        """Return how far a row's means are from Retrain's, in points."""
        if self.retrain is None or not row.figures:
            return {}
        return {name: abs(row.figures[name].mean - self.retrain.figures[name].mean) for name in compared()}

    @property
    def attacks(self) -> set[str]:
        """The membership attacks behind the MIA column. Audits of two versions cannot be held against each other."""
        return {entry.audit.attack for row in self.methods for entry in row.entries if entry.audit}

    @property
    def uninformative(self) -> list[str]:
        """The measures of forgetting that cannot tell Original from Retrain, and so stay out of the average gap."""
        if self.retrain is None:
            return []
        samples = self.runs[0].sizes.forget_train * self.original.count
        return [
            name
            for name in compared("forgetting")
            if not are_distinct(self.original.figures[name].mean, self.retrain.figures[name].mean, samples)
            or (name == "mia_efficacy" and len(self.attacks) > 1)
        ]

    @property
    def shows_forgetting(self) -> bool:
        return self.retrain is not None and len(self.uninformative) < len(compared("forgetting"))

    def average_gap(self, row: Row) -> float | None:
        """Return the mean of the gaps that count. Without a measure of forgetting, doing nothing would win."""
        if not (self.shows_forgetting and row.figures):
            return None
        return mean(gap for name, gap in self.gaps(row).items() if name not in self.uninformative)


def entry_of_run(library: Library, run: Run) -> SweepRun:
    return make_entry(run, library.audit(run.id) if run.status == "done" else None)


def make_entry(run: Run, audit: Audit | None) -> SweepRun:
    state: str = run.status
    if run.status == "done" and not (audit and audit.table_rows):
        state, audit = NOT_AUDITED, None
    elif run.changed_nothing:
        state = NO_EFFECT
    elif run.collapsed:
        state = "collapsed"
    elif run.status == "done" and run.match and run.target is not None and not run.match.matched:
        state = "missed the target"
    return SweepRun(run.spec, state, run.match is not None, run.target, run, audit, run.is_tuned)


def entries_of_table(library: Library, table: pd.DataFrame) -> list[SweepRun]:
    """Return the entries of some rows: whole classes first, and then the methods and orders as the catalog has them."""

    def place(run: Run) -> tuple[object, ...]:
        return bool(run.spec.forget), *(catalog.position(name, getattr(run.spec, name)) for name in ("method", "order"))

    return [entry_of_run(library, run) for run in sorted(library.runs_from_table(table), key=place)]


def _row_settings(entry: SweepRun) -> dict[str, Any]:
    settings = entry.spec.model_dump(exclude=_REPEATS) | {"match_forget": entry.target}
    if entry.is_tuned:  # what was found is a result, and each original model has its own
        tuned = entry.spec.method_class.tuned_parameters
        given = {name: value for name, value in entry.spec.parameters.items() if name not in tuned}
        return settings | {"lr": TUNED, "param": method_parameters.join(given)}
    return settings | {"lr": None} if entry.has_searched_rate else settings


def _row(measured: Sequence[tuple[Any, float | None]], entries: Sequence[SweepRun] = ()) -> Row:
    """Average some models' figures, each with its seconds. A figure that one of them lacks is left out."""
    columns: dict[str, list[Any]] = defaultdict(list)
    for figures, seconds in measured:
        for name, value in (figures | {"seconds": seconds}).items():
            columns[name].append(value)
    spreads = {
        name: Spread(mean(values), stdev(values) if len(values) > 1 else None)
        for name, values in columns.items()
        if None not in values and len(values) == len(measured)
    }
    return Row(spreads, len(measured), entries)


def _references(audited: Sequence[tuple[Run, Audit]]) -> tuple[Row, Row | None, str | None]:
    """Return Original and Retrain, with one model of each for an original, or else why there is no Retrain."""
    by_base = defaultdict(list)
    for run, audit in audited:
        by_base[run.spec.base_seed].append((run, audit))
    originals, retrained, fault = [], [], None
    for base_seed, pairs in by_base.items():
        sound = [audit for run, audit in pairs if not reference_fault(run, audit)]
        if len({run.provenance.base for run, _ in pairs}) > 1 or len({a.retrained_weights for a in sound}) > 1:
            raise UserError(
                f"One table has one reference, but the runs of base seed {base_seed} were audited against different "
                "original or retrained weights. Audit them all against the same model, or split the sweep."
            )
        audit = sound[0] if sound else pairs[0][1]
        assert audit.table_rows
        originals.append((audit.table_rows["original"], None))
        if sound and audit.table_rows["retrained"]:
            retrained.append((audit.table_rows["retrained"], audit.retraining_seconds))
        else:
            fault = reference_fault(*pairs[0])
    return _row(originals), None if fault else _row(retrained), fault


def _method_row(entries: Sequence[SweepRun]) -> Row:
    measured = [
        (entry.audit.table_rows["unlearned"], entry.run.unlearning_seconds)
        for entry in entries
        if entry.run and entry.audit and entry.audit.table_rows
    ]
    return _row(measured, entries)


def tables(entries: Sequence[SweepRun]) -> list[MethodTable]:
    """Return a table for each dataset, model and forget set that has an audited run."""
    by_reference: dict[object, dict[object, list[SweepRun]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        reference = entry.spec.original.model_copy(update={"base_seed": 0}), str(entry.spec.forget_set.merged)
        by_reference[reference][tuple(_row_settings(entry).items())].append(entry)
    found = []
    for rows in by_reference.values():
        if audited := [(entry.run, entry.audit) for row in rows.values() for entry in row if entry.run and entry.audit]:
            methods = list(map(_method_row, rows.values()))
            found.append(MethodTable([run for run, _ in audited], *_references(audited), methods))
    return found
