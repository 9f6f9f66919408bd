"""The store, as the engine's pipeline sees it. A run's final model comes from its file, or from repeating the run."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from explorer.engine.audit.replay import Replayed, replay
from explorer.engine.experiment import get_scores, scores_of_run
from explorer.engine.models import zoo
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.tracking import SampleTracker
from explorer.errors import UserError
from explorer.jobs import locks
from explorer.jobs.workspaces import Workspace
from explorer.records.audits import Repeat
from explorer.records.keyed import KeyedRecord
from explorer.records.runs import Run
from explorer.records.searches import Search
from explorer.records.trajectories import Step
from explorer.spec.settings import Comparison, RunSpec
from explorer.steps import Steps
from explorer.store import comparisons, local, tensors, weights


class StoredResults:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.setup = workspace, workspace.setup

    def get(self, kind: type[KeyedRecord], record_id: str) -> KeyedRecord | None:
        return local.get(kind, record_id)

    def searches(self, settings: Comparison) -> dict[str, Search]:
        return comparisons.searches(settings, self.workspace.base.digest)

    def finished(self, run_ids: Sequence[str]) -> set[str]:
        return local.finished(run_ids)

    def without_ablation(self, run_ids: Sequence[str]) -> list[Run]:
        return list(local.runs(local.without_ablation(run_ids)).values())

    def retrained_model(self, spec: RunSpec) -> Steps[ModelAdapter | None]:
        retrained, _ = yield from self.workspace.retrained(spec)
        return retrained.model if retrained else None

    def lock(self, *names: str) -> Steps[AbstractContextManager[object]]:
        return locks.acquire(*names)

    def keep_model(self, run: Run, model: ModelAdapter) -> None:
        """Save a finished run's weights, and drop the oldest ones if they then exceed the cap."""
        if run.final and (cap := weights.cap_gb()):
            self.save_weights(run, model)
            weights.prune(cap)
        else:  # any that are there are those of an earlier run
            weights.run_path(run.id).unlink(missing_ok=True)

    def save_weights(self, run: Run, model: ModelAdapter, repeat: Repeat | None = None) -> None:
        notes = {"run": run.summary(), "repeat": repeat and repeat.model_dump()}
        tensors.save(weights.run_path(run.id), model.module.state_dict(), self.workspace.data.notes() | notes)

    def finished_run(self, spec: RunSpec) -> Run:
        """Return the stored run, which must have a final model and must have started from this machine's weights."""
        stored = local.runs([self.setup.run_id(spec), spec.id])
        run = stored.get(self.setup.run_id(spec)) or stored.get(spec.id)
        if run is None or run.final is None:
            raise UserError(f"Run {spec.id} has no final model: it is {run.status if run else 'not in the store'}.")
        if run.provenance.base != self.setup.provenance.base:
            raise UserError(
                "This run started from other original weights than this machine has: it was imported, or its "
                "original model was trained again. Launch the same settings here, and use the new run."
            )
        return run

    def scores_of(self, run: Run) -> Steps[np.ndarray]:
        scores = yield from get_scores(self.setup, run.spec.comparison(), self)
        return scores_of_run(self.setup, run.spec, scores, self)

    def replay(self, run: Run, tracker: SampleTracker | None = None) -> Steps[Replayed]:
        scores = yield from self.scores_of(run)
        return (
            yield from replay(self.setup, run, scores, [step.drift for step in local.rows(Step, [run.id])], tracker)
        )

    def load_or_replay(self, run: Run) -> Steps[tuple[ModelAdapter, Repeat | None]]:
        """Return a run's final model and, if that comes from repeating the run, how the repeat compares."""
        if weights.is_intact(path := weights.run_path(run.id)):
            model = self.setup.original.model.copy()
            zoo.load_weights(model.module, tensors.load(path)[0])
            return model, weights.repeat(run.id)
        replayed = yield from self.replay(run)
        return replayed.model, replayed.repeat

    def final_model(self, run: Run) -> Steps[ModelAdapter]:
        return (yield from self.load_or_replay(run))[0]
