"""Reading results. Shipped and local runs come through here alike, with one schema."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from explorer.errors import UserError, some
from explorer.records import SHIPPED, ByClass, Match, Point, Run, Scores, Step, Visit, audit_id, collapsed, scores_id
from explorer.reports import Audit
from explorer.spec.forget import ForgetSet
from explorer.spec.settings import Settings
from explorer.store import local, queue, shipped, sweeps

Body = TypeVar("Body", bound=BaseModel)


@dataclass(frozen=True)
class Experiment:
    title: str
    jobs: list[str]  # none for a shipped one


def found(ids: Sequence[str]) -> list[Run]:
    """Those of the runs that exist, in the order given."""
    known = local.runs(ids) | shipped.runs(ids)
    return [known[run] for run in dict.fromkeys(ids) if run in known]


def runs(ids: Sequence[str]) -> list[Run]:
    result = found(ids)
    if missing := [run[:20] for run in ids if run not in {each.id for each in result}]:
        raise UserError(f"There is no run {some(missing, 3)} here. The id may be garbled, or from another machine.")
    return result


def with_matches(runs: Sequence[Run]) -> list[Run]:
    """Local runs that were chosen by their ids, as the matches that they are, if all of them are."""
    matches = local.matches(runs)
    if not all(matches) or not any(run.spec.lr for run in runs):
        return list(runs)
    return [run.model_copy(update={"match": match}) for run, match in zip(runs, matches, strict=True)]


def of_rows(table: pd.DataFrame) -> list[Run]:
    """The runs of a table's rows, each with the match that its row records."""
    known, result = {run.id: run for run in runs(table.id.tolist())}, {}
    for row in table[["id", *Match.model_fields]].to_dict("records"):
        fields = {name: None if pd.isna(value) else value for name, value in row.items()}
        match = Match.model_validate(fields) if fields["match_outcome"] else None
        result[row["id"], fields["match_forget"]] = known[row["id"]].model_copy(update={"match": match})
    return list(result.values())


def frame(runs: Iterable[Run]) -> pd.DataFrame:
    """One row for each run."""
    return pd.DataFrame([run.row() for run in runs] or None, columns=Run.columns())


@cache
def experiment_table(name: str) -> pd.DataFrame:
    """The runs of one shipped experiment. Read column by column, since a page may want thousands."""
    columns = shipped.run_columns(name).rename(columns=Run.column)
    texts = [None if pd.isna(text) else text for text in columns.forget]
    sets = list(map(ForgetSet.of, texts, columns.forget_class))
    names = list(map(ForgetSet.name, sets, columns.classes))
    unmatched = {name: None for name in Match.model_fields if name not in columns}
    table = columns.assign(forget_class_name=names, forget_size=columns.forget_train_n, **unmatched)
    tested = np.array([np.isfinite(each).sum() for each in columns.original_per_class])
    kept = tested - [len(each.classes) for each in sets]
    table = table.reindex(columns=Run.columns())
    return table.assign(collapsed=collapsed(table.original_retain_test_acc, table.retain_test_acc, kept))


def outward(table: pd.DataFrame) -> pd.DataFrame:
    """For export, as `Settings.outward` has it."""
    if table.forget.notna().any():
        table = table.assign(forget_class=table.forget_class.astype("Int64").where(table.forget.isna()))
    return table.assign(forget=table.forget_class_name)


@cache
def shipped_table() -> pd.DataFrame:
    everything = pd.concat(map(experiment_table, shipped.experiments()))
    return everything.drop_duplicates("id").reset_index(drop=True)


def local_table() -> pd.DataFrame:
    """A run that a search matched says so, however it was asked for."""
    every = list(local.runs().values())
    pairs = zip(every, local.matches(every), strict=True)
    return frame(run.model_copy(update={"match": match}) if match and match.matched else run for run, match in pairs)


def steps(ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([*local.steps(ids), *shipped.steps(ids)], columns=Step._fields)


def points(ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([*local.points(ids), *shipped.points(ids)], columns=Point._fields)


def by_class(ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([*local.by_class(ids), *shipped.by_class(ids)], columns=ByClass._fields)


def visits(ids: Sequence[str]) -> list[Visit]:
    return [*local.visits(ids), *shipped.visits(ids)]


def scores(settings: Settings, base_digest: str) -> Scores | None:
    wanted = scores_id(settings, base_digest)
    return local.scores(wanted) or shipped.scores(wanted)


def report(report_id: str, kind: type[Body]) -> Body | None:
    kept = local.report(report_id) or shipped.report(report_id)
    return kind.model_validate(kept.body) if kept else None


def audit(run_id: str) -> Audit | None:
    source = shipped if run_id.startswith(SHIPPED) else local
    kept = source.report(audit_id(run_id.removeprefix(SHIPPED)))
    return Audit.model_validate(kept.body) if kept else None


def experiments() -> dict[str, Experiment]:
    """The shipped experiments, then the sweeps that were started here."""
    result = {name: Experiment(title, []) for name, (title, _) in shipped.experiments().items()}
    return result | {name: Experiment(sweep.title, sweep.jobs) for name, sweep in sweeps.listed().items()}


def table_of(name: str, experiment: Experiment) -> pd.DataFrame:
    """The runs of an experiment that have begun."""
    if not experiment.jobs:
        return experiment_table(name)
    return frame(local.results(job.request.settings for job in queue.several(experiment.jobs)))
