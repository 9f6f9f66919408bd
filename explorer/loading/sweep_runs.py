"""All that a sweep has asked for, with the runs that never began."""

from collections.abc import Sequence

from explorer.analysis.method_table import SweepRun, entry_of_run
from explorer.records.runs import Run
from explorer.spec.request import Request
from explorer.store import comparisons, library, queue, sweeps


def entries_without_runs(request: Request, runs: Sequence[Run], state: str) -> list[SweepRun]:
    """Return an entry for each run of a request that never began."""
    settings, begun = request.settings, {(run.spec.order, run.spec.seed) for run in runs}
    return [
        SweepRun(spec, state, bool(settings.searches()), settings.match_forget, is_tuned=settings.tuned)
        for spec in settings.runs()
        if request.kind == "comparison" and (spec.order, spec.seed) not in begun
    ]


def entries_of_requests(requests: Sequence[Request]) -> list[SweepRun]:
    """Return the entries of a sweep file, on this machine's present weights."""
    failed = {job.request.id for job in queue.everything() if job.status == "failed"}
    entries = [entry_of_run(library, run) for run in comparisons.results(request.settings for request in requests)]
    for request in requests:
        state = "failed" if request.id in failed else "not run"
        entries += entries_without_runs(request, comparisons.results([request.settings]), state)
    return entries


def entries_of_sweep(sweep: sweeps.LocalSweep) -> list[SweepRun]:
    entries = [entry_of_run(library, run) for run in library.sweep_runs(sweep)]
    for job in queue.several(queue.not_done(sweep.jobs)):
        entries += entries_without_runs(job.request, comparisons.results_of_jobs([job]), job.status)
    return entries
