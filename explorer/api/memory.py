"""The records of a comparison in the caller's process, where nothing is stored and nothing is known beforehand."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from torch import nn

from explorer.console import run_with_progress_bar
from explorer.engine.experiment import run_comparison
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime.devices import CPU
from explorer.engine.setup import Setup
from explorer.records.audits import Audit
from explorer.records.keyed import KeyedRecord, Notice, Scores, found_order_id
from explorer.records.runs import Ablation, Record, Run
from explorer.records.searches import FoundOrder, Search, planned_runs
from explorer.spec.settings import Comparison, RunSpec
from explorer.steps import Steps

T = TypeVar("T")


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
        self.settings, self.base_digest = settings, setup.provenance.base
        self.saved_as = saved_as  # the settings that tell this model and data from all others
        self.rate_was_given, self.fingerprints = rate_was_given, fingerprints
        self.retrained: nn.Module | None = None  # the caller's, as the audits had it
        self.models: dict[str, ModelAdapter] = {}
        self.audits: dict[str, Audit] = {}
        self._records: list[Record] = []

    def __getstate__(self) -> dict[str, Any]:
        """The setup holds the caller's data and functions, so it is not pickled."""
        return vars(self) | {"setup": None, "retrained": None}

    def compute(self) -> None:
        """Run the comparison and keep its records. Anything amiss with the model gives a warning at once."""

        def collect(setup: Setup) -> Steps[None]:
            for event in run_comparison(setup, self.settings, self):
                if isinstance(event, Record):
                    self._records.append(event)
                if isinstance(event, Notice):
                    warnings.warn(event.text, stacklevel=1)
                yield event

        assert self.setup
        run_with_progress_bar(collect(self.setup))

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
        return self.get(FoundOrder, found_order_id(run.spec, self.base_digest))

    # What follows is the pipeline's view: see `engine.experiment.Results`.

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

    def final_model(self, run: Run) -> Steps[ModelAdapter]:
        assert self.setup
        yield from ()
        return self.models[run.id].copy().to(self.setup.splits.device)

    def retrained_model(self, spec: RunSpec) -> Steps[None]:
        """Only the caller has the model's recipe."""
        yield from ()

    def lock(self, *names: str) -> Steps[AbstractContextManager[object]]:
        yield from ()
        return nullcontext()
