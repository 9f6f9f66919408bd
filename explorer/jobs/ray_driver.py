"""Running a sweep on Ray. Data and bases travel through the object store, and this process writes the results."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray

from explorer.data import datasets, sources
from explorer.errors import UserError, explain
from explorer.jobs import client, estimate, ray_tasks, scheduler
from explorer.parsing.sweepfile import Sweep
from explorer.records.keyed import retrained_margins_id, scores_id
from explorer.records.runs import Run, renamed
from explorer.spec import per_example
from explorer.spec.comparison import Comparison
from explorer.spec.forget import ForgetSet
from explorer.spec.origin import OriginalSpec
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import comparisons, original_digests, queue, sweeps, weights
from explorer.user_files import model_folders
from explorer.user_files.kept_data import sample_lists
from explorer.user_files.user_code import is_registered_name, user_models

MAX_CORES = 8  # for one task on a CPU
Ref = Any


def _list_of(forgotten: ForgetSet | None) -> list[Ref]:
    return [ray.put(ray_tasks.pack(sample_lists.path(forgotten.listed)))] if forgotten and forgotten.listed else []


class _Graph:
    """Ray tasks for requests. Each dataset, base and set of scores is made once and passed on by reference."""

    def __init__(self) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise UserError("The Ray cluster has no node with a CPU. Start one, then run the sweep again.")
        self.gpus = 1 if any(node.get("GPU") for node in nodes) else 0
        self.cores = int(min(MAX_CORES, *(node["CPU"] / (node.get("GPU") or 1) for node in nodes)))
        self.shared: dict[object, Ref] = {}
        self.made: list[Ref] = []  # bases, for this machine to keep
        self.by_run: dict[str, Ref] = {}
        self.pairs: dict[Comparison, list[Ref]] = defaultdict(list)  # the `reference` tasks of each audited run

    def _once(self, key: object, make: Callable[[], Ref]) -> Ref:
        if key not in self.shared:
            self.shared[key] = make()
        return self.shared[key]

    def _file(self, path: Path) -> Ref:
        return self._once(path, lambda: ray.put(ray_tasks.pack(path)))

    def _task(
        self, function: Callable[..., ray_tasks.Payload], subject: object, base: OriginalSpec, *payloads: Ref
    ) -> Ref:
        def data() -> Ref:
            images = finish(sources.fetch(base.dataset, base.revision))
            plain: dict[str, Any] = {
                name: np.asarray(value) for name, value in vars(images).items() if isinstance(value, np.ndarray)
            }
            return ray.put(ray_tasks.Data(datasets.describe(base.dataset, base.revision), replace(images, **plain)))

        cores = scheduler.threads(base, self.cores)
        # A worker that has used a GPU keeps its memory, so it must exit. Ray cannot be told that through `.options`.
        declare = ray.remote(num_gpus=self.gpus, max_calls=1 if self.gpus else 0, max_retries=5)
        remote = self._once(function, lambda: declare(function)).options(num_cpus=cores)
        if kept := model_folders.kept_name(base.model):
            payloads += (self._file(model_folders.kept_folders.path(kept)),)
        if is_registered_name(base.model):
            payloads += (self._file(user_models.path(base.model)),)
        return remote.remote(subject, cores, self._once((base.dataset, base.revision), data), *payloads)

    def _base(self, spec: OriginalSpec) -> Ref:
        def make() -> Ref:
            path = weights.user_weights_path(spec.weights) if spec.weights else weights.original_path(spec.id)
            if path.exists():
                return ray.put(ray_tasks.pack(path))
            self.made.append(self._task(ray_tasks.train, spec, spec, *_list_of(spec.without)))
            return self.made[-1]

        return self._once(spec, make)

    def _references(self, request: Request) -> list[Ref]:
        """Return what a task of a per-example audit needs, so that no reference model is trained twice."""
        settings = request.settings
        if request.models:
            done = comparisons.all_records(per_example.requests(settings, request.models))
            return [ray.put(ray_tasks.Payload({}, done)), *self.pairs[settings]]
        if request.reference is None:
            return []
        original = settings.replace(base_seed=per_example.reference_seed(settings, request.reference)).original
        retrained_by = self.shared.get(retrained_margins_id(settings, request.reference, ""))
        return [self._base(original), *([retrained_by] if retrained_by else [])]

    def add(self, request: Request) -> Ref:
        settings = request.settings
        ids = [search.family for search in settings.searches()] or [run.id for run in settings.runs()]
        needs = [self._base(settings.original), *(self._file(kept.path(name)) for kept, name in settings.kept_data)]
        needs += [self._file(kept.path(name)) for kept, name in settings.user_code]
        scoring = partial(self._task, ray_tasks.score, settings, settings.original, *needs)
        needs += [self._once(scores_id(settings, ""), scoring)]
        if request.needs_retraining and not settings.forget_set.hardest:
            needs.append(self._base(settings.retrained))
        needs += self._references(request)
        # Runs that are done, or that an earlier task will do, are handed over and so not repeated.
        needs += [
            ray.put(ray_tasks.Payload({}, comparisons.all_records([request]))),
            *{self.by_run[run] for run in ids if run in self.by_run},
        ]
        result = self._task(ray_tasks.perform, request, settings.original, *needs)
        if request.reference is not None:
            self.shared.setdefault(retrained_margins_id(settings, request.reference, ""), result)
            self.pairs[settings].append(result)
        for run in ids:
            self.by_run.setdefault(run, result)
        return result


def sweep(wanted: Sweep, show: Callable[[str, float], None]) -> list[queue.Job]:
    """Run what is not done yet, storing each result as it arrives. Returns the jobs as they ended."""
    jobs = client.jobs_for(wanted.requests, "ray", background=True)
    try:
        graph = _Graph()
        pending: dict[Ref, queue.Job | None] = {graph.add(job.request): job for job in jobs if job.active}
        pending = dict.fromkeys(graph.made) | pending
        began, planned = time.monotonic(), client.seconds_left(jobs)
        while pending:
            for ready in ray.wait(list(pending), timeout=0.5)[0]:
                _collect(ready, pending.pop(ready))
            ended, left = sum(not job.active for job in jobs), client.seconds_left(jobs)
            pace = (time.monotonic() - began) / (planned - left) if left < planned else 1
            time_left = estimate.format_duration(left * pace)
            show(f"{ended} of {len(jobs)} jobs on Ray · about {time_left} left", ended / len(jobs))
    except KeyboardInterrupt:
        pass
    for job in jobs:
        job.status = "cancelled" if job.active else job.status
    queue.add(jobs, client.OWNER)
    sweeps.add(wanted.title, [job.id for job in jobs])
    return jobs


def _collect(ready: Ref, job: queue.Job | None) -> None:
    """Store a task's result, or mark its job as failed.

    A base that failed needs no word here: every job that depends on it fails with its cause.
    """
    try:
        payload = ray.get(ready)
    except ray.exceptions.RayError as error:
        cause: BaseException = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if job:
            job.status, job.error = "failed", explain(cause) or f"The Ray task failed: {cause!r}"[:400]
        return
    # A node does not know which ids belong to runs from other weights here.
    runs = [record for record in payload.records if isinstance(record, Run)]
    names = {run.id: comparisons.run_ids([run.spec], run.provenance.base)[0] for run in runs}
    ray_tasks.unpack(replace(payload, records=[renamed(record, names) for record in payload.records]))
    if job:
        job.status, job.base = "done", runs[0].provenance.base if runs else job.base
    if runs:
        original_digests.record(runs[0].spec.original, runs[0].provenance.base)
