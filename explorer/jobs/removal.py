"""Freeing space. Each removal first says what would be lost."""

import shutil
from collections.abc import Sequence

from explorer.data import datasets
from explorer.errors import UserError, first_few
from explorer.records import Run, ids
from explorer.store import database, library, local, queue, sweeps, weights


def _megabytes(size: float) -> str:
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
        *([f"Final weights: {len(files)}, of {_megabytes(sum(p.stat().st_size for p in files))}."] if files else []),
        *([f"Audits: {audits}."] if audits else []),
        *(
            f"The sweep '{sweep.title}' loses {len(own.intersection(ids(runs)))} of its {len(own)} runs."
            for sweep, own in _sweeps_with(runs)
        ),
        "Base models, scores and data stay.",
    ]


def delete_runs(runs: Sequence[Run]) -> None:
    describe_run_deletion(runs)
    emptied = [sweep for sweep, own in _sweeps_with(runs) if own <= {*ids(runs)}]
    local.delete(ids(runs))
    library.drop_tables()
    for sweep in emptied:
        if not any(job.active for job in queue.several(sweep.jobs)):
            sweeps.remove(sweep.id)
    for run in runs:
        weights.run_path(run.id).unlink(missing_ok=True)
    database.shrink()


def describe_data_removal(name: str) -> list[str]:
    datasets.describe(name)
    if not (paths := datasets.paths(name)):
        raise UserError(f"No copy of '{name}' is on this machine.")
    under_way = queue.several([job for _, jobs in queue.active_batches() for job in jobs])
    if any(job.request.settings.dataset == name for job in under_way):
        raise UserError(f"Unfinished work uses '{name}'. Wait for it, or cancel it.")
    size = sum(file.stat().st_size for path in paths for file in path.glob("*"))
    using = sum(run.spec.dataset == name for run in local.runs().values())
    return [
        f"This removes every stored copy of '{name}' ({_megabytes(size)}). The files that it was added from stay.",
        *(
            [
                f"Runs that use it: {using}. They and the models trained on it stay, but they lose their pictures, and "
                "cannot be audited or repeated until the same images are added again."
            ]
            if using
            else []
        ),
    ]


def remove_data(name: str) -> None:
    describe_data_removal(name)
    for path in sorted(datasets.paths(name), key=lambda path: path.is_dir()):  # the name goes first
        shutil.rmtree(path) if path.is_dir() else path.unlink()
