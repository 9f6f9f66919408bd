"""Deleting runs, after saying what would be lost."""

from collections.abc import Sequence

from explorer.errors import UserError, first_few
from explorer.records.keyed import reference_margins_prefix
from explorer.records.runs import Run, ids
from explorer.store import database, library, local, queue, sweeps, weights


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"


def _sweeps_with(runs: Sequence[Run]) -> list[tuple[sweeps.LocalSweep, set[str]]]:
    held = ((sweep, set(ids(library.sweep_runs(sweep)))) for sweep in sweeps.listed().values())
    return [(sweep, own) for sweep, own in held if not own.isdisjoint(ids(runs))]


def describe_run_deletion(runs: Sequence[Run]) -> list[str]:
    if shipped := [run.id for run in runs if run.shipped]:
        raise UserError(f"Shipped runs are part of the program, and cannot be deleted: {first_few(shipped, 3)}.")
    if running := local.running(ids(runs)):
        raise UserError(f"Still running: {first_few(running, 3)}. Cancel that first.")
    files = [path for run in runs if (path := weights.run_path(run.id)).exists()]
    audits = sum(library.audit(run.id) is not None for run in runs)
    return [
        f"Runs to delete, with their trajectories and pictures: {len(runs)}. Links to them will stop working.",
        *([f"Final weights: {len(files)}, of {megabytes(sum(p.stat().st_size for p in files))}."] if files else []),
        *([f"Audits: {audits}."] if audits else []),
        *(
            f"The sweep '{sweep.title}' loses {len(own.intersection(ids(runs)))} of its {len(own)} runs."
            for sweep, own in _sweeps_with(runs)
        ),
        "Original models, scores and data stay.",
    ]


def delete_runs(runs: Sequence[Run]) -> None:
    describe_run_deletion(runs)
    emptied = [sweep for sweep, own in _sweeps_with(runs) if own <= {*ids(runs)}]
    local.delete(ids(runs))
    local.delete_keyed([f"{reference_margins_prefix(run.spec)}*@{run.provenance.base}" for run in runs])
    library.drop_tables()
    for sweep in emptied:
        if not any(job.active for job in queue.several(sweep.jobs)):
            sweeps.remove(sweep.id)
    for run in runs:
        weights.run_path(run.id).unlink(missing_ok=True)
    database.shrink()
