"""The store, as the engine's pipeline sees it. A run's final model comes from its file, or from repeating the run."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from explorer.engine.audit.replay import Replayed, replay
from explorer.engine.experiment import load_scores_of_run
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.results import Retrained
from explorer.engine.task import Tracker
from explorer.errors import UserError
from explorer.jobs import locks, originals
from explorer.jobs.workspaces import Workspace
from explorer.pieces.metric import Model
from explorer.records.audits import Repeat
from explorer.records.keyed import KeyedRecord
from explorer.records.runs import Run
from explorer.records.searches import Search
from explorer.records.trajectories import Step
from explorer.spec.comparison import Comparison, RunSpec
from explorer.spec.origin import OriginalSpec
from explorer.spec.per_example import NO_RECIPE
from explorer.spec.settings import Settings
from explorer.steps import Steps
from explorer.store import comparisons, local, tensors, weights
from explorer.user_files.kept_data import sample_lists

BUILT_TRAINED = "the model's code builds it with trained weights, which may have seen the forget set"


class StoredResults:
    def __init__(self, workspace: Workspace, retrained_weights: str | None = None) -> None:
        self.setup, self.data, self.retrained_weights = workspace.setup, workspace.original.data, retrained_weights

    def get(self, kind: type[KeyedRecord], record_id: str) -> KeyedRecord | None:
        return local.get(kind, record_id)

    def searches(self, settings: Comparison) -> dict[str, Search]:
        return comparisons.searches(settings, self.setup.provenance.base)

    def finished(self, run_ids: Sequence[str]) -> set[str]:
        return local.finished(run_ids)

    def without_ablation(self, run_ids: Sequence[str]) -> list[Run]:
        return list(local.runs(local.without_ablation(run_ids)).values())

    def _without_forget_set(self, settings: Settings) -> OriginalSpec:
        """The hardest samples depend on the weights, so they are listed."""
        if not (forget_set := self.setup.splits.forget_set).hardest:
            return settings.retrained
        sample_lists.save(list(forget_set.rows))
        return settings.retrained_without(forget_set.rows)

    def _is_built_trained(self, settings: Settings) -> Steps[bool]:
        if settings.model not in [name for _, name in settings.user_code]:
            return False
        untrained = yield from self.setup.evaluator.predict(self.data.build(settings.base_seed), self.setup.splits.test)
        largest_class = 100 * np.bincount(untrained.labels).max() / len(untrained.labels)
        return untrained.percent_known > (100 + largest_class) / 2

    def retrained_model(self, spec: RunSpec) -> Steps[Retrained]:
        if self.retrained_weights:
            own_weights = {"weights": self.retrained_weights, "weights_key": spec.weights_key}
            wanted = spec.retrained.model_copy(update=own_weights)
        elif not spec.is_trained_by_us or (yield from self._is_built_trained(spec)):
            return Retrained(fault=BUILT_TRAINED if spec.is_trained_by_us else None)
        else:
            wanted = self._without_forget_set(spec)
        loaded = yield from originals.load_or_train(wanted, self.data)
        return Retrained(loaded.model, seconds=loaded.training_seconds)

    def reference_model(self, spec: RunSpec, seed: int, with_forget_set: bool) -> Steps[ModelAdapter]:
        """Only its margins are needed of a model without the forget set, so its weights are not kept."""
        if spec.weights or (yield from self._is_built_trained(spec)):
            raise UserError(NO_RECIPE if spec.weights else f"No reference models can be trained: {BUILT_TRAINED}.")
        reseeded = spec.replace(base_seed=seed)
        wanted = reseeded.original if with_forget_set else self._without_forget_set(reseeded)
        loaded = yield from originals.load_or_train(wanted, self.data)
        if not with_forget_set:
            weights.original_path(wanted.id).unlink(missing_ok=True)
        return loaded.model

    def lock(self, *names: str) -> Steps[AbstractContextManager[object]]:
        return locks.acquire(*names)

    def keep_model(self, run: Run, model: ModelAdapter) -> None:
        """Save a finished run's weights, and drop the oldest ones if they then exceed the cap."""
        if run.final and (cap := weights.cap_gb()):
            self.save_weights(run, model)
            weights.prune(cap)
        else:  # any that are there are those of an earlier run
            weights.run_path(run.id).unlink(missing_ok=True)

    def save_weights(
        self, run: Run, model: ModelAdapter, repeat: Repeat | None = None, of: Model = "unlearned"
    ) -> None:
        notes = {"run": run.summary(), "repeat": repeat and repeat.model_dump(), "model": of}
        tensors.save(weights.run_path(run.id, of), model.weights(), self.data.notes() | notes)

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

    def replay(self, run: Run, tracker: Tracker | None = None) -> Steps[Replayed]:
        scores = yield from load_scores_of_run(self.setup, run.spec, self)
        drifts = [step.drift for step in local.rows(Step, [run.id])]
        return (yield from replay(self.setup, run, scores, drifts, tracker))

    def final_model(self, run: Run) -> Steps[tuple[ModelAdapter, Repeat | None]]:
        if weights.is_intact(path := weights.run_path(run.id)):
            model = self.setup.original.model.copy()
            model.load_weights(tensors.load(path)[0])
            return model, weights.repeat(run.id)
        replayed = yield from self.replay(run)
        return replayed.model, replayed.repeat
