"""The table that papers print: Original, Retrain and each method, with their gaps to Retrain.

A row pools its runs over seeds and over cases. A case is an original model with a forget set, and has its own Retrain.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from statistics import mean, stdev
from typing import Any, NamedTuple

import pandas as pd

from explorer.analysis.audits import reference_fault
from explorer.errors import UserError
from explorer.pieces.metric import Metric, Model, table_metrics
from explorer.pieces.task_kinds import TaskKind
from explorer.records.audits import Audit, TableRow
from explorer.records.library import Library
from explorer.records.runs import Run
from explorer.records.searches import Search
from explorer.sampling import are_distinct
from explorer.spec import catalog
from explorer.spec.comparison import TUNED, RunSpec

NOT_AUDITED, NO_EFFECT = "not audited", "changed nothing"
# The runs of a table that differ only in these share a row.
_REPEATS = {"seed", "base_seed", "weights", "forget_class", "forget_seed", "eval_points", "found_order"}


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
    tuning: Search | None = None  # whose trials found its strength


class Case(NamedTuple):
    forget: str
    base_seed: int
    weights: str | None

    @classmethod
    def of(cls, spec: RunSpec) -> "Case":
        return cls(str(spec.forget_set.merged), spec.base_seed, spec.weights)


class Measured(NamedTuple):
    """One model's figures, by the keys of the metrics' columns, and "seconds"."""

    case: Case
    figures: TableRow
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Row:
    models: Sequence[Measured]
    entries: Sequence[SweepRun] = ()  # a method's; Original and Retrain have none

    @cached_property
    def figures(self) -> dict[str, Spread]:
        """The means over its models. A figure that one of them lacks is left out."""
        names = self.models[0].figures if self.models else ()
        columns: dict[str, list[Any]] = {name: [model.figures.get(name) for model in self.models] for name in names}
        return {
            name: Spread(mean(values), stdev(values) if len(values) > 1 else None)
            for name, values in columns.items()
            if None not in values
        }

    @property
    def count(self) -> int:
        return len(self.models)

    @property
    def mishaps(self) -> Counter[str]:
        return Counter(entry.state for entry in self.entries if entry.state != "done")

    @property
    def settings(self) -> dict[str, Any]:
        return _row_settings(self.entries[0])


@dataclass(frozen=True)
class MethodTable:
    """The rows of one dataset, one model and one kind of forget set."""

    runs: list[Run]  # those that were audited
    original: Row
    retrain: Row | None
    fault: str | None  # why there is no Retrain
    floor: Row | None  # models that were retrained with another seed, each in the case that it is held against
    methods: list[Row]
    columns: Sequence[str] = ()  # the keys of those to show, if not all
    names: Mapping[str, str] = field(default_factory=dict)  # that the user gives rows, by their usual ones

    @property
    def task(self) -> TaskKind:
        return self.runs[0].spec.task

    def compared(self, *measures: str) -> list[str]:
        """Return the keys of the columns that are held against Retrain's. The original has done no damage."""
        wanted = measures or ("forgetting", "damage")
        return [column.key for column in table_metrics(self.task) if column.measures in wanted]

    @property
    def cases(self) -> list[Case]:
        return [model.case for model in self.original.models]

    @property
    def further(self) -> list[Metric]:
        """The metrics that were asked for beside the usual ones."""
        audits = (entry.audit for row in self.methods for entry in row.entries if entry.audit)
        return list({metric.name: metric for audit in audits for metric in audit.further}.values())

    def excess(self, model: Measured, name: str) -> float:
        """Return by how much a model's figure lies above that of its own case's Retrain."""
        assert self.retrain
        (target,) = (retrained.figures[name] for retrained in self.retrain.models if retrained.case == model.case)
        return (model.figures[name] or 0) - (target or 0)

    def gaps(self, row: Row) -> dict[str, float]:
        """Return how far a row's means are from Retrain's in the same cases; for the floor, its single models."""
        if self.retrain is None or not row.figures:
            return {}
        if row is self.floor:
            return {name: mean(abs(self.excess(model, name)) for model in row.models) for name in self.compared()}
        cases = {model.case for model in row.models}
        target = Row([model for model in self.retrain.models if model.case in cases])
        return {name: abs(row.figures[name].mean - target.figures[name].mean) for name in self.compared()}

    @property
    def attacks(self) -> set[str]:
        """The membership attacks behind the MIA column. Audits of two versions cannot be held against each other."""
        return {entry.audit.attack for row in self.methods for entry in row.entries if entry.audit}

    @cached_property
    def uninformative(self) -> list[str]:
        """The measures of forgetting that cannot tell Original from Retrain, and so stay out of the average gap."""
        if self.retrain is None:
            return []
        samples = self.runs[0].sizes.forget_train * self.original.count
        return [
            name
            for name in self.compared("forgetting")
            if not are_distinct(self.original.figures[name].mean, self.retrain.figures[name].mean, samples)
            or (name == "mia_efficacy" and len(self.attacks) > 1)
        ]

    @property
    def shows_forgetting(self) -> bool:
        return self.retrain is not None and len(self.uninformative) < len(self.compared("forgetting"))

    def average_gap(self, row: Row) -> float | None:
        """Return the mean of the gaps that count. Without a measure of forgetting, doing nothing would win."""
        if not (self.shows_forgetting and row.figures):
            return None
        return mean(gap for name, gap in self.gaps(row).items() if name not in self.uninformative)


def entry_of_run(library: Library, run: Run) -> SweepRun:
    return make_entry(run, library.audit(run.id) if run.status == "done" else None, library.tuning(run))


def make_entry(run: Run, audit: Audit | None, tuning: Search | None = None) -> SweepRun:
    state: str = run.status
    if run.status == "done" and not (audit and audit.table_rows):
        state, audit = NOT_AUDITED, None
    elif run.changed_nothing:
        state = NO_EFFECT
    elif run.collapsed:
        state = "collapsed"
    elif run.status == "done" and run.match and run.target is not None and not run.match.matched:
        state = "missed the target"
    return SweepRun(run.spec, state, run.match is not None, run.target, run, audit, run.is_tuned, tuning)


def entries_of_table(library: Library, table: pd.DataFrame) -> list[SweepRun]:
    """Return the entries of some rows: whole classes first, and then the methods and orders as the catalog has them."""

    def place(run: Run) -> tuple[object, ...]:
        return bool(run.spec.forget), *(catalog.position(name, getattr(run.spec, name)) for name in ("method", "order"))

    return [entry_of_run(library, run) for run in sorted(library.runs_from_table(table), key=place)]


def _row_settings(entry: SweepRun) -> dict[str, Any]:
    settings = entry.spec.model_dump(exclude=_REPEATS) | {"match_forget": entry.target}
    if entry.is_tuned:  # what was found is a result, and each original model has its own
        return settings | {"lr": TUNED, "param": entry.spec.untuned_param}
    return settings | {"lr": None} if entry.has_searched_rate else settings


def _measured(run: Run, audit: Audit, model: Model, seconds: float | None = None) -> Measured:
    return Measured(Case.of(run.spec), (audit.table_row(model) or {}) | {"seconds": seconds}, run.spec.seed)


def _references(audited: Sequence[tuple[Run, Audit]]) -> tuple[Row, Row | None, str | None]:
    """Return Original and Retrain, with one model of each for a case, or else why there is no Retrain."""
    by_case = defaultdict(list)
    for run, audit in audited:
        by_case[Case.of(run.spec)].append((run, audit))
    originals, retrained, fault = [], [], None
    for case, pairs in by_case.items():
        sound = [(run, audit) for run, audit in pairs if not reference_fault(run, audit)]
        if len({run.provenance.base for run, _ in pairs}) > 1 or len({a.retrained_weights for _, a in sound}) > 1:
            raise UserError(
                f"One table has one reference, but the runs of base seed {case.base_seed} were audited against "
                "different original or retrained weights. Audit them all against the same model, or split the sweep."
            )
        run, audit = max(sound or pairs, key=lambda pair: len(pair[1].further))
        originals.append(_measured(run, audit, "original"))
        if sound and audit.table_row("retrained"):
            retrained.append(_measured(run, audit, "retrained", audit.retraining_seconds))
        else:
            fault = reference_fault(*pairs[0])
    return Row(originals), None if fault else Row(retrained), fault


def _floor(audited: Sequence[tuple[Run, Audit]], retrain: Row | None) -> Row | None:
    """Return the models that were retrained for this or else, where there are several, the next original's Retrain."""
    if retrain is None:
        return None
    by_case = {Case.of(run.spec): audit.floor for run, audit in audited if audit.floor}
    if not by_case:
        keys = [column.key for column in table_metrics(audited[0][0].spec.task)]
        for forget in dict.fromkeys(model.case.forget for model in retrain.models):
            own = [model for model in retrain.models if model.case.forget == forget]
            for model, following in pairwise([*own, own[0]]) if len(own) > 1 else ():
                by_case[model.case] = {key: following.figures.get(key) for key in keys}
    return Row([Measured(case, figures) for case, figures in by_case.items()]) if by_case else None


def _method_row(entries: Sequence[SweepRun]) -> Row:
    audited = [(entry.run, entry.audit) for entry in entries if entry.run and entry.audit]
    return Row([_measured(run, audit, "unlearned", run.unlearning_seconds) for run, audit in audited], entries)


def _kind(spec: RunSpec) -> object:
    """Return what the runs of a table share. Any single class is of one kind, and so is any draw of one share."""
    original = spec.original.model_copy(update={"base_seed": 0, "weights": bool(spec.weights)})
    return original, spec.forget and spec.forget_set.merged.text


def tables(entries: Sequence[SweepRun], pooled: bool = True) -> list[MethodTable]:
    """Return the tables that have an audited run. Forget sets and own weights are pooled if they have the same rows."""
    parts: dict[tuple[object, ...], list[SweepRun]] = defaultdict(list)
    for entry in entries:
        parts[_kind(entry.spec), Case.of(entry.spec)._replace(base_seed=0)].append(entry)
    by_table: dict[object, dict[object, list[SweepRun]]] = defaultdict(lambda: defaultdict(list))
    for (kind, case), own in parts.items():
        keys = [tuple(_row_settings(entry).items()) for entry in own]
        for key, entry in zip(keys, own, strict=True):
            by_table[kind, frozenset(keys) if pooled else case][key].append(entry)
    result = []
    for rows in by_table.values():
        if audited := [(entry.run, entry.audit) for row in rows.values() for entry in row if entry.run and entry.audit]:
            original, retrain, fault = _references(audited)
            methods = list(map(_method_row, rows.values()))
            floor = _floor(audited, retrain)
            result.append(MethodTable([run for run, _ in audited], original, retrain, fault, floor, methods))
    return result
