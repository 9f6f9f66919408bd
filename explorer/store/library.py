"""Reading results. Shipped and local runs come through here alike, with one schema."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from explorer.data import datasets
from explorer.errors import UserError, first_few
from explorer.identity import digest
from explorer.paths import atomic, home
from explorer.pieces.proxy import computable_proxies
from explorer.pieces.task_kinds import task_of_model
from explorer.records.audits import Audit
from explorer.records.keyed import Scores, audit_id, found_order_id, scores_id, search_id, second_run_id
from explorer.records.runs import FINAL, SHIPPED, Match, Run, collapsed
from explorer.records.searches import FoundOrder, Search
from explorer.records.tables import final_retain, on_split, runs_table
from explorer.records.theory_checks import PairCheck
from explorer.records.trajectories import RunRow, TrackedSamples
from explorer.spec.forget import ForgetSet
from explorer.spec.request import Request
from explorer.spec.settings import Settings
from explorer.store import comparisons, local, original_digests, queue, shipped, sweeps

Check = TypeVar("Check", bound=PairCheck)
without_ablation = local.without_ablation


def existing_runs(ids: Sequence[str]) -> list[Run]:
    """Return those of the runs that exist, in the order given."""
    known = local.runs(ids) | shipped.runs(ids)
    return [known[run] for run in dict.fromkeys(ids) if run in known]


def runs(ids: Sequence[str]) -> list[Run]:
    result = existing_runs(ids)
    if missing := [run[:20] for run in ids if run not in {stored.id for stored in result}]:
        raise UserError(
            f"There is no run {first_few(missing, 3)} here. The id may be garbled, or from another machine."
        )
    return result


def for_sharing(runs: Sequence[Run]) -> list[Run]:
    """Return runs as a report or a bundle may hold them."""
    return [run.model_copy(update={"spec": run.spec.for_sharing()}) for run in runs]


def with_matches(runs: Sequence[Run]) -> list[Run]:
    """Attach to runs that were chosen by their ids the searches that found their rates, if every one has such."""
    matches = comparisons.matches(runs)
    if not all(matches) or not any(run.spec.lr for run in runs):
        return list(runs)
    return [run.model_copy(update={"match": match}) for run, match in zip(runs, matches, strict=True)]


def runs_from_table(table: pd.DataFrame) -> list[Run]:
    """Return the runs of a table's rows, each with the match that its row records."""
    known, result = {run.id: run for run in runs(table.id.tolist())}, {}
    for row in table[["id", *Match.model_fields]].to_dict("records"):
        fields = {name: None if pd.isna(value) else value for name, value in row.items()}
        match = Match.model_validate(fields) if fields["match_outcome"] else None
        result[row["id"], fields["match_forget"]] = known[row["id"]].model_copy(update={"match": match})
    return list(result.values())


@cache
def experiment_table(name: str) -> pd.DataFrame:
    """Return the runs of one shipped experiment. Read column by column, since a page may want thousands."""
    columns = shipped.run_columns(name).rename(columns=Run.column)
    texts = [None if pd.isna(text) else text for text in columns.forget]
    sets = list(map(ForgetSet.parse, texts, columns.forget_class))
    names = list(map(ForgetSet.name, sets, columns.classes))
    unmatched = {name: None for name in Match.model_fields if name not in columns}
    if "arithmetic" not in columns:  # only runs on a graphics card can have another
        columns = columns.assign(arithmetic="strict")
    table = columns.assign(forget_class_name=names, forget_size=columns.forget_train_n, **unmatched)
    tested = np.array([np.isfinite(per_class).sum() for per_class in columns.original_per_class])
    kept = tested - [len(forget_set.classes) for forget_set in sets]
    table = table.reindex(columns=Run.columns())
    chance = np.array([task_of_model(model).chance(count) for model, count in zip(table.model, kept, strict=True)])
    still = runs(table.id[table.drift == 0].tolist())
    return table.assign(
        collapsed=collapsed(on_split(table, "retain_test", "original_"), final_retain(table), chance),
        changed_nothing=table.id.isin([run.id for run in still if run.changed_nothing]),
    )


@cache
def shipped_table() -> pd.DataFrame:
    everything = pd.concat(map(experiment_table, shipped.experiments()))
    return everything.drop_duplicates("id").reset_index(drop=True).copy()  # a copy joins its columns, for quick filters


def local_runs() -> list[Run]:
    """Return all local runs. A run that a search matched says so, however it was asked for."""
    every = list(local.runs().values())
    pairs = zip(every, comparisons.matches(every), strict=True)
    return [run.model_copy(update={"match": match}) if match and match.matched else run for run, match in pairs]


def local_table() -> pd.DataFrame:
    return runs_table(local_runs())


def rows(kind: type[RunRow], ids: Sequence[str]) -> list[RunRow]:
    return [*local.rows(kind, ids), *shipped.rows(kind, ids)]


def table(kind: Any, ids: Sequence[str]) -> pd.DataFrame:
    """Return the rows of `Step`, `Point` or `ByClass` as a table."""
    return pd.DataFrame(rows(kind, ids), columns=kind._fields)


def tracked_samples(ids: Sequence[str]) -> dict[str, TrackedSamples]:
    return {tracked.run: tracked for tracked in rows(TrackedSamples, ids)}


def scores(settings: Settings, original_digest: str) -> Scores | None:
    wanted = scores_id(settings, original_digest)
    return local.get(Scores, wanted) or shipped.get(Scores, wanted)


def scores_for_display(run: Run) -> Scores | None:
    """Return the scores that sorted a run or, if its order takes none, the first proxy's that are stored."""
    proxies = [run.spec.proxy] if run.spec.proxy else computable_proxies(run.spec.task)
    return next(filter(None, (scores(run.spec.replace(proxy=proxy), run.provenance.base) for proxy in proxies)), None)


def found_order(run: Run) -> FoundOrder | None:
    """Return the permutation of a run with a computed order, and its rounds."""
    if run.spec.found_order is None:
        return None
    return (shipped.get if run.shipped else local.get)(FoundOrder, found_order_id(run.spec, run.provenance.base))


def tuning(run: Run) -> Search | None:
    """Return the search that tuned a run, if it is stored."""
    if not run.is_tuned:
        return None
    asked = run.spec.comparison().replace(tuned=True, param=run.spec.untuned_param)
    return (shipped.get if run.shipped else local.get)(Search, search_id(asked.searches()[0].id, run.provenance.base))


def theory_check(request: Request, kind: type[Check]) -> Check | None:
    """Return a check that was made on this machine's present weights, or else the shipped one."""
    own = local.get(kind, request.id)
    is_current = own and original_digests.current(request.settings.original) in (None, own.provenance.base)
    return own if is_current else shipped.get(kind, request.id)


def audit(run_id: str) -> Audit | None:
    if not run_id.startswith(SHIPPED):
        return local.audit(run_id)
    return shipped.get(Audit, audit_id(run_id.removeprefix(SHIPPED)))


def own_retrained(run_id: str) -> str | None:
    """Return the digest of the user's own retrained weights, if the run was audited against those."""
    return report.retrained_weights if (report := audit(run_id)) else None


def further_metrics(run_id: str, names: Sequence[str] | None = None) -> dict[str, float | None]:
    """Return what a run's audit has of these further metrics, or of all, as JSON and CSV files name them."""
    if (report := audit(run_id)) is None:
        return {}
    wanted = (metric for metric in report.further if names is None or metric.name in names)
    return {metric.printed_name: report.value(metric, "unlearned") for metric in wanted}


def _members(sweep: sweeps.LocalSweep) -> list[tuple[str, Match | None]]:
    return [*sweep.members, *comparisons.members_of_jobs(queue.several(sweep.jobs))]


def sweep_runs(sweep: sweeps.LocalSweep) -> list[Run]:
    """Return a sweep's runs that have begun."""
    return comparisons.begun(_members(sweep))


def sweep_table(sweep: sweeps.LocalSweep) -> pd.DataFrame:
    """Return a sweep's table. A finished one is kept in a file until a run is deleted, since it can take seconds."""
    if queue.not_done(sweep.jobs):
        return runs_table(sweep_runs(sweep))
    path = home("tables") / f"{digest(sweep.id, sweep.created, Run.columns())}.parquet"
    with suppress(OSError, ValueError):
        return pd.read_parquet(path)
    table = runs_table(comparisons.begun(members := _members(sweep)))
    # Runs that were deleted may be made again, so a table that lacks some is not kept.
    if {run for run, _ in members} == {*table.id[table.status.isin(FINAL)]}:
        with suppress(OSError), atomic(path) as scratch:
            table.to_parquet(scratch)
    return table


def drop_tables() -> None:
    for path in home("tables").glob("*.parquet"):
        path.unlink(missing_ok=True)


def is_runnable(run: Run) -> bool:
    """Return whether a run can be repeated here: it is not shipped, and its data, code and weights are ours."""
    try:
        datasets.describe(run.spec.dataset, run.spec.revision)
        for kept, name in run.spec.user_code:
            kept.load(name)
    except UserError:
        return False
    has_our_weights = original_digests.current(run.spec.original) in (None, run.provenance.base)
    return has_our_weights and run.id in (run.spec.id, second_run_id(run.spec, run.provenance.base))
