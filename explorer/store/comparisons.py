"""Finding the stored runs and searches that answer a comparison, on one set of original weights."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from explorer.pieces.proxy import proxies_beside
from explorer.records.audits import Audit, ReferenceMargins, RetrainedMargins
from explorer.records.keyed import (
    Keyed,
    Scores,
    audit_id,
    found_order_id,
    reference_margins_id,
    retrained_margins_id,
    scores_id,
    search_id,
    second_run_id,
)
from explorer.records.runs import FINAL, SHIPPED, Ablation, Match, Record, Run
from explorer.records.searches import FoundOrder, Search, planned_runs
from explorer.records.theory_checks import PairCheck, TheoryCheck
from explorer.records.trajectories import ROW_KINDS
from explorer.spec.comparison import AUTO, Comparison, RateSearch, RunSpec
from explorer.spec.request import Request
from explorer.store import local, original_digests, queue, shipped


class Answered(NamedTuple):
    spec: RunSpec
    run: str
    match: Match | None


def run_ids(specs: Sequence[RunSpec], original_digest: str) -> list[str]:
    """Return the id that each run has, or will get, on these weights. A stored run never loses its own."""
    choices = [(spec.id, second_run_id(spec, original_digest)) for spec in specs]
    stored = local.original_of_runs([name for pair in choices for name in pair])
    return [
        second if second in stored or stored.get(usual, original_digest) != original_digest else usual
        for usual, second in choices
    ]


def searches(settings: Comparison, original_digest: str | None) -> dict[str, Search]:
    """Return the searches of any order, seed and target that can help a comparison's own, the oldest first."""
    if not (wanted := settings.searches()) or original_digest is None:
        return {}
    stored = local.matching(Search, search_id(f"{wanted[0].group}*", original_digest))
    return {search.id.partition("@")[0]: search for search in stored}


def matches(runs: Sequence[Run]) -> list[Match | None]:
    """Return, for each run, the first search that ended at it. No later one changes what is said of a run."""
    ended: dict[tuple[object, ...], Match] = {}
    for search in local.matching(Search):
        name, _, original_digest = search.id.partition("@")
        if search.outcome and not (name.endswith(AUTO) and search.outcome != "matched"):
            key = search.lr, search.found and search.found.digest, name.rpartition("-")[0] + "-", original_digest
            ended.setdefault(key, search.match(search.target))
    rates = {lr for lr, *_ in ended}

    def found(run: Run) -> Match | None:
        return ended.get((run.spec.lr, run.spec.found_order, RateSearch(run.spec, 0).family, run.provenance.base))

    return [run.match or (found(run) if run.spec.lr in rates else None) for run in runs]


def answers(settings: Comparison, original_digest: str | None) -> list[Answered]:
    """Return the runs of a comparison whose rate is known. There are none until its weights are known."""
    if original_digest is None:
        return []
    known = planned_runs(settings, searches(settings, original_digest))
    names = run_ids([answer.spec for answer in known], original_digest)
    return [Answered(answer.spec, name, answer.match) for answer, name in zip(known, names, strict=True)]


def answers_now(settings: Comparison) -> list[Answered]:
    """Return the answers on this machine's present weights."""
    return answers(settings, original_digests.current(settings.original))


def members_of_jobs(jobs: Iterable[queue.Job]) -> list[tuple[str, Match | None]]:
    """Return each run's id and match, on the weights that its job had."""
    return [(answer.run, answer.match) for job in jobs for answer in answers(job.request.settings, job.base)]


def begun(members: Sequence[tuple[str, Match | None]]) -> list[Run]:
    """Return those of some runs that are stored, each with its match."""
    ids = [run_id for run_id, _ in members]
    stored = local.runs(ids) | shipped.runs([run_id for run_id in ids if run_id.startswith(SHIPPED)])
    distinct = {(run_id, match and match.match_forget): match for run_id, match in members if run_id in stored}
    return [stored[run_id].model_copy(update={"match": match}) for (run_id, _), match in distinct.items()]


def results(comparisons: Iterable[Comparison]) -> list[Run]:
    """Return the runs of some comparisons that have begun on this machine's present weights, with their matches."""
    return begun([(answer.run, answer.match) for settings in comparisons for answer in answers_now(settings)])


def results_of_jobs(jobs: Iterable[queue.Job]) -> list[Run]:
    return begun(members_of_jobs(jobs))


def all_records(requests: Sequence[Request]) -> list[Record]:
    """Return all that is stored for some requests on the present weights, as records that `local.write` takes."""
    ended = sorted((run for run in results(r.settings for r in requests) if run.status in FINAL), key=lambda r: r.id)
    ids = list(dict.fromkeys(run.id for run in ended))
    wanted: list[tuple[type[Keyed], str]] = [(Audit, audit_id(run_id)) for run_id in ids]
    proxies = proxies_beside(*(request.settings.proxy for request in requests))
    for run in ended:
        wanted.append((FoundOrder, found_order_id(run.spec, run.provenance.base)))
        by_proxy = (run.spec.model_copy(update={"proxy": proxy}) for proxy in proxies)
        wanted += [(Scores, scores_id(spec, run.provenance.base)) for spec in by_proxy]
    for request in requests:
        settings, weights = request.settings, str(original_digests.current(request.settings.original))
        wanted.append((PairCheck if request.pair else TheoryCheck, request.id))
        wanted += [(Search, search_id(search.id, weights)) for search in settings.searches()]
        if (index := request.reference) is not None:
            wanted.append((RetrainedMargins, retrained_margins_id(settings, index, weights)))
            specs = [run.spec for run in results([settings])]
            wanted += [(ReferenceMargins, reference_margins_id(spec, index, weights)) for spec in specs]
    keyed = [record for kind, record_id in dict.fromkeys(wanted) if (record := local.get(kind, record_id))]
    return [*(row for kind in ROW_KINDS for row in local.rows(kind, ids)), *keyed, *ended, *local.rows(Ablation, ids)]
