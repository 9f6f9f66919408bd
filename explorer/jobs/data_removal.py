"""Removing a dataset with everything that was derived from it. People do that because some data must go."""

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from explorer.data import datasets
from explorer.errors import UserError
from explorer.identity import digest
from explorer.jobs.removal import megabytes
from explorer.paths import home
from explorer.pieces.proxy import proxies_beside
from explorer.records.keyed import notice_id, sampled_search_id, scores_id
from explorer.records.runs import Run, ids
from explorer.records.trajectories import TrackedSamples
from explorer.spec import per_example
from explorer.spec.comparison import RateSearch
from explorer.spec.settings import Settings
from explorer.store import database, library, local, original_digests, queue, storage, sweeps, weights
from explorer.user_files.kept_data import sample_lists

RELEASE_SECONDS = 10


@dataclass(frozen=True)
class Uses:
    """Some jobs and runs, and what they refer to."""

    jobs: list[queue.Job]
    runs: list[Run]

    @property
    def _asked(self) -> list[Settings]:
        return [*(job.request.settings for job in self.jobs), *(run.spec for run in self.runs)]

    @property
    def settings(self) -> set[Settings]:
        return {Settings.model_validate(asked.shared() | {"lr": 0}) for asked in self._asked}

    @property
    def base_digests(self) -> set[str]:
        present = {original_digests.current(base) for base in {settings.original for settings in self.settings}}
        known = {*(job.base for job in self.jobs), *(run.provenance.base for run in self.runs), *present}
        return set(filter(None, known))

    def user_files(self) -> set[Path]:
        """Return our copies of the user's weights, scores and lists of samples."""
        audits = filter(None, (library.audit(run.id) for run in self.runs))
        retrained = [*(job.request.retrained for job in self.jobs), *(audit.retrained_weights for audit in audits)]
        files = {weights.user_weights_path(name) for name in retrained if name}
        for settings in self._asked:
            files |= {weights.user_weights_path(settings.weights)} if settings.weights else set()
            files |= {file for kept, name in settings.kept_data for file in kept.files(name)}
        return files | {sample_lists.path(digest(rows)) for rows in self._hardest_samples()}

    def _hardest_samples(self) -> list[list[int]]:
        hardest = local.rows(TrackedSamples, [run.id for run in self.runs if run.spec.forget_set.hardest])
        return [tracked.samples for tracked in hardest]

    def original_ids(self) -> set[str]:
        """Return the id of every model whose training these could have begun."""
        every, lists = self.settings, {tuple(rows) for rows in self._hardest_samples()}
        for request in (job.request for job in self.jobs):
            indices = (*request.pairs, *range(request.floor))
            seeds = (per_example.reference_seed(request.settings, index) for index in indices)
            every |= {request.settings.replace(base_seed=seed) for seed in seeds}
        without_hardest = (
            settings.retrained_without(rows) for settings in every if settings.forget_set.hardest for rows in lists
        )
        return {base.id for settings in every for base in (settings.original, settings.retrained)} | {
            b.id for b in without_hardest
        }

    def scores_ids(self) -> set[str]:
        """Return the id of every set of scores that these could have made."""
        pairs = {(job.request.settings, job.base) for job in self.jobs if job.base}
        starts = [*pairs, *((run.spec, run.provenance.base) for run in self.runs)]
        return {
            scores_id(settings.model_copy(update={"proxy": proxy}), base)
            for settings, base in starts
            for proxy in proxies_beside(settings.proxy)
        }


def _uses(name: str) -> tuple[Uses, Uses]:
    """Return what uses a dataset, and all the rest."""
    jobs, runs = queue.everything(), list(local.runs().values())

    def part(wanted: bool) -> Uses:
        its_jobs = [job for job in jobs if (job.request.settings.dataset == name) == wanted]
        return Uses(its_jobs, [run for run in runs if (run.spec.dataset == name) == wanted])

    return part(True), part(False)


def _existing(paths: Iterable[Path]) -> list[Path]:
    """Return those of the files that exist, and the folders in which a killed process has left one half written."""
    wanted = set(paths)
    partial = [file.parent for file in home().glob("*/.partial-*/*") if file.parents[1] / file.name in wanted]
    return sorted([*partial, *(path for path in wanted if path.exists())])


def files_of(name: str) -> dict[str, list[Path]]:
    """Return a dataset's files and those derived from it, by their kind. A file that others use too is left out."""
    own, others = _uses(name)
    is_text = any(file for folder in datasets.paths(name) for file in folder.glob("questions-*"))
    kinds = (weights.original_path, weights.checkpoint_path)
    models = [path(original_id) for original_id in own.original_ids() for path in kinds]
    return {
        "questions and answers" if is_text else "images": datasets.paths(name),
        "trained models": _existing([*models, *weights.trained_on(name, "bases")]),
        "final weights": _existing([*map(weights.run_path, ids(own.runs)), *weights.trained_on(name, "weights")]),
        "your weights, scores and lists": _existing(own.user_files() - others.user_files()),
    }


def describe(name: str) -> list[str]:
    """Say what would go, or refuse."""
    (own, _), files = _uses(name), files_of(name)
    if not (own.jobs or own.runs or any(files.values())):
        datasets.describe(name)
        raise UserError(f"Nothing of '{name}' is on this machine.")
    if any(job.active for job in own.jobs):
        raise UserError(f"Unfinished work uses '{name}'. Wait for it, or cancel it.")
    sizes = [f"Stored {kind}: {megabytes(storage.size_of(paths))}." for kind, paths in files.items() if paths]
    return [
        f"This removes every stored copy of '{name}', and everything that was derived from it.",
        *sizes,
        f"Runs that use it: {len(own.runs)}, with their scores, searches, audits and sweeps. Links to them will stop "
        "working.",
        "The files that it was added from stay, and so do your exports and Hugging Face's download cache.",
    ]


def _report_patterns(own: Uses, others: Uses) -> list[str]:
    # The originals' evaluations do not say whose they are, and are soon made again.
    patterns = ["original-*", *(job.request.id for job in own.jobs)]
    for base in own.base_digests - others.base_digests:
        patterns += [notice_id(base), f"*@{base}"]
    for job in own.jobs:
        search = RateSearch(job.request.run, 0)
        patterns += [f"{search.group}*", sampled_search_id(search).removesuffix(search.id) + f"{search.group}*"]
    return list(dict.fromkeys(patterns))


def _prune_sweeps(job_ids: set[str], run_ids: set[str]) -> None:
    for sweep in sweeps.listed().values():
        jobs = [job for job in sweep.jobs if job not in job_ids]
        members = [member for member in sweep.members if member.run not in run_ids]
        if not (jobs or members):
            sweeps.remove(sweep.id)
        elif (jobs, members) != (sweep.jobs, sweep.members):
            sweeps.update(sweep.id, jobs, members)


def _delete(paths: Sequence[Path]) -> None:
    """Windows cannot delete an array while a worker has it mapped, so workers are asked to let go, and given time."""
    database.set_note(database.DATA_REMOVED, time.time())
    deadline = time.monotonic() + RELEASE_SECONDS
    for path in sorted(paths, key=Path.is_dir):  # a dataset's name goes before its folders
        while path.exists():
            try:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            except PermissionError as error:
                if time.monotonic() > deadline:
                    raise UserError(
                        f"{error.filename} is in use or protected. Stop the app and other work, and remove it again."
                    ) from error
                time.sleep(0.1)


def remove(name: str) -> None:
    """Files go before the rows that lead to them, so that a removal which is cut short can be repeated."""
    describe(name)
    own, others = _uses(name)
    patterns = _report_patterns(own, others)
    _delete([*(path for paths in files_of(name).values() for path in paths), *storage.abandoned_scratch_folders()])
    shutil.rmtree(home("feeds"), ignore_errors=True)  # a server that was stopped may have left pictures or text there
    library.drop_tables()
    local.delete_keyed(patterns)
    local.keep_only_scores(others.scores_ids())
    for original_id in {settings.original.id for settings in own.settings}:
        database.drop_notes(original_digests.note_prefix(original_id))
    _prune_sweeps({job.id for job in own.jobs}, set(ids(own.runs)))
    local.delete(ids(own.runs))
    queue.delete([job.id for job in own.jobs])
    if not database.shrink(patience=30):
        raise UserError(
            f"'{name}' is removed, but the store is in use, so deleted rows may linger in its free pages and its log. "
            "Once other work has ended, run: unlearning-explorer storage --compact"
        )
