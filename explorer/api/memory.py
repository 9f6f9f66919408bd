"""The records of a comparison in the caller's process, where nothing is stored and nothing is known beforehand."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from explorer.api import own_pieces
from explorer.console import run_with_progress_bar
from explorer.engine.audit.pipeline import AuditPlan, run_audits
from explorer.engine.experiment import run_comparison
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.results import Retrained
from explorer.engine.runtime import precision
from explorer.engine.runtime.devices import CPU
from explorer.engine.setup import Setup
from explorer.engine.users_code.user_functions import with_functions
from explorer.errors import UserError
from explorer.parsing.options import to_user_error
from explorer.records.audits import Audit, ReferenceMargins, RetrainedMargins
from explorer.records.keyed import KeyedRecord, Notice, Scores, audit_id, found_order_id
from explorer.records.runs import Ablation, Record, Run
from explorer.records.searches import FoundOrder, Search, planned_runs
from explorer.spec.comparison import Comparison, RunSpec
from explorer.spec.recipes import Recipe
from explorer.steps import Steps, map_events
from explorer.store import tensors

T = TypeVar("T")
TrainModel = Callable[[Tensor, Tensor, int], nn.Module]  # from inputs, labels and a seed, to a newly trained model


class InMemoryResults:
    def __init__(
        self,
        setup: Setup,
        settings: Comparison,
        saved_as: dict[str, Any],
        fingerprints: dict[str, str],
        rate_was_given: bool = True,
    ) -> None:
        self.setup: Setup | None = setup
        self.settings, self.original_digest = settings, setup.provenance.base
        self.saved_as = saved_as  # the settings that tell this model and data from all others
        self.rate_was_given, self.fingerprints = rate_was_given, fingerprints
        self.retrained: nn.Module | None = None  # the caller's, as the audits had it
        self.models: dict[str, ModelAdapter] = {}
        self.retrained_weights: str | None = None
        self._train_model: TrainModel | None = None
        self._records: list[Record] = []

    def __getstate__(self) -> dict[str, Any]:
        """The setup holds the caller's data and functions, so it is not pickled."""
        return vars(self) | {"setup": None, "retrained": None, "_train_model": None}

    def _collect(self, steps: Steps[None]) -> None:
        """Keep the records of some work. Anything amiss with the model gives a warning at once."""

        def keep(event: object) -> object:
            if isinstance(event, Record):
                self._records.append(event)
            if isinstance(event, Notice):
                warnings.warn(event.text, stacklevel=1)
            return event

        assert self.setup
        with precision.configured(self.setup.splits.device, self.settings.precision):
            run_with_progress_bar(map_events(steps, keep))

    def compute(self) -> None:
        assert self.setup
        self._collect(run_comparison(self.setup, self.settings, self))

    def _train(self, seed: int, with_forget_set: bool) -> nn.Module:
        """Call the caller's function on the training rows, in their given order, with torch's generator seeded."""
        assert self.setup and self._train_model
        splits = self.setup.splits
        rows = np.union1d(splits.forget.ids, splits.retain.ids) if with_forget_set else splits.retain.ids
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            model = self._train_model(*replace(splits.retain, ids=rows).tensors(), seed)
        if not isinstance(model, nn.Module):
            raise UserError(f"train_model must return the model that it trained, not {type(model).__name__}.")
        return model

    def audit(
        self,
        runs: Sequence[Run],
        retrained: nn.Module | None,
        train_model: TrainModel | None = None,
        pairs: int = 0,
        metric: object = None,
    ) -> None:
        """Audit anew. The caller's models and function may differ from the last time."""
        assert self.setup
        self._records = [
            record for record in self._records if not isinstance(record, Audit | ReferenceMargins | RetrainedMargins)
        ]
        self.setup.references.clear()
        if metric is not None:
            names, functions = own_pieces.named_functions("metric", metric)
            self.setup = replace(self.setup, pieces=with_functions(self.setup.pieces, functions))
            try:
                self.settings = self.settings.replace(metric=names)
            except ValidationError as error:
                raise to_user_error(error) from None
        self._train_model = train_model
        self.retrained = self._train(self.settings.base_seed, False) if train_model and retrained is None else retrained
        self.retrained_weights = None if self.retrained is None else tensors.digest(self.retrained.state_dict())
        recipe = Recipe(size=0, epochs=1, lr=self.settings.task.usual_training_rate)
        self._collect(run_audits(self.setup, runs, self, AuditPlan(recipe, self.settings.metric, pairs)))

    @property
    def audits(self) -> dict[str, Audit]:
        return {run.id: audit for run in self.records(Run) if (audit := self.get(Audit, audit_id(run.id)))}

    def records(self, kind: type[T], run_id: str | None = None) -> list[T]:
        of_kind = [record for record in self._records if isinstance(record, kind)]
        return [record for record in of_kind if run_id in (None, getattr(record, "run", None))]

    def runs(self) -> list[Run]:
        """Return the finished runs, each with its ablation and with how its learning rate was found."""
        latest = {run.id: run for run in self.records(Run)}
        for ablation in self.records(Ablation):
            latest[ablation.run] = latest[ablation.run].with_ablation(ablation)
        answered = planned_runs(self.settings, self.searches(self.settings))
        return [latest[spec.id].model_copy(update={"match": match}) for spec, match in answered]

    @property
    def proxy_scores(self) -> Scores:
        """The scores that were asked for. A computed order is correlated with the other proxies afterwards."""
        return self.records(Scores)[0]

    def found_order(self, run: Run) -> FoundOrder | None:
        return self.get(FoundOrder, found_order_id(run.spec, self.original_digest))

    # What follows is the pipeline's view: see `engine.results.Results`.

    def get(self, kind: type[KeyedRecord], record_id: str) -> KeyedRecord | None:
        return next((record for record in reversed(self.records(kind)) if record.id == record_id), None)

    def searches(self, settings: Comparison) -> dict[str, Search]:
        return {search.id.partition("@")[0]: search for search in self.records(Search)}

    def finished(self, run_ids: Sequence[str]) -> set[str]:
        return set()

    def without_ablation(self, run_ids: Sequence[str]) -> list[Run]:
        return []

    def keep_model(self, run: Run, model: ModelAdapter) -> None:
        self.models[run.id] = model.copy().to(CPU)

    def final_model(self, run: Run) -> Steps[tuple[ModelAdapter, None]]:
        assert self.setup
        yield from ()
        return self.models[run.id].copy().to(self.setup.splits.device), None

    def retrained_model(self, spec: RunSpec) -> Steps[Retrained]:
        assert self.setup
        yield from ()
        return Retrained(None if self.retrained is None else self.setup.task.adopt(self.setup, self.retrained))

    def reference_model(self, spec: RunSpec, seed: int, with_forget_set: bool) -> Steps[ModelAdapter]:
        assert self.setup
        yield from ()
        return self.setup.task.adopt(self.setup, self._train(seed, with_forget_set))

    def lock(self, *names: str) -> Steps[AbstractContextManager[object]]:
        yield from ()
        return nullcontext()
