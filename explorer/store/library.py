"""Reading results. Shipped and local runs come through here alike, with one schema."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import pandas as pd
from pydantic import BaseModel

from explorer.errors import UserError, some
from explorer.records import SHIPPED, Point, Run, Scores, Step, Visit, audit_id, scores_id
from explorer.reports import Audit
from explorer.spec.settings import RunSpec, Settings
from explorer.store import local, queue, shipped, sweeps

Body = TypeVar("Body", bound=BaseModel)


@dataclass(frozen=True)
class Experiment:
    title: str
    runs: list[str]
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


def frame(runs: Iterable[Run]) -> pd.DataFrame:
    """One row for each run."""
    return pd.DataFrame([run.row() for run in runs] or None, columns=Run.columns())


@cache
def experiment_table(name: str) -> pd.DataFrame:
    """The runs of one shipped experiment. Read column by column, since a page may want thousands."""
    columns = shipped.run_columns(name).rename(columns=Run.column)
    names = [classes[index] for classes, index in zip(columns.classes, columns.forget_class, strict=True)]
    return columns.assign(forget_class_name=names).reindex(columns=Run.columns())


@cache
def shipped_table() -> pd.DataFrame:
    return pd.concat(map(experiment_table, shipped.experiments())).drop_duplicates("id").reset_index(drop=True)


def local_table() -> pd.DataFrame:
    return frame(local.runs().values())


def steps(ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([*local.steps(ids), *shipped.steps(ids)], columns=Step._fields)


def points(ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([*local.points(ids), *shipped.points(ids)], columns=Point._fields)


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
    result = {name: Experiment(title, ids, []) for name, (title, ids) in shipped.experiments().items()}
    for name, sweep in sweeps.listed().items():
        specs: list[RunSpec] = [run for job in queue.several(sweep.jobs) for run in job.request.settings.runs()]
        result[name] = Experiment(sweep.title, list(dict.fromkeys(spec.id for spec in specs)), sweep.jobs)
    return result
