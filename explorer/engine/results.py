"""What the pipelines ask of whoever runs them: a worker, with its store, or a caller of the API."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from explorer.engine.models.adapter import ModelAdapter
from explorer.records.audits import Repeat
from explorer.records.keyed import KeyedRecord
from explorer.records.runs import Run
from explorer.records.searches import Search
from explorer.spec.comparison import Comparison, RunSpec
from explorer.steps import Steps


class Retrained(NamedTuple):
    """The model that never saw the forget set."""

    model: ModelAdapter | None = None
    fault: str | None = None  # why it is missing, or cannot serve
    seconds: float | None = None  # that its training took


class Results(Protocol):
    """What is known already. Its owner stores each record that the pipeline yields before letting it go on."""

    retrained_weights: str | None  # the digest of the user's own retrained model, if they gave one

    def get(self, kind: type[KeyedRecord], record_id: str) -> KeyedRecord | None: ...

    def searches(self, settings: Comparison) -> dict[str, Search]:
        """Return the searches that differ from this comparison's in order, proxy, seed and target at most."""

    def finished(self, run_ids: Sequence[str]) -> set[str]: ...

    def without_ablation(self, run_ids: Sequence[str]) -> list[Run]:
        """Return those of the finished runs whose ablation is missing."""

    def keep_model(self, run: Run, model: ModelAdapter) -> None: ...

    def final_model(self, run: Run) -> Steps[tuple[ModelAdapter, Repeat | None]]:
        """Return a run's final model and, if that comes from repeating the run, how the repeat compares."""

    def retrained_model(self, spec: RunSpec) -> Steps[Retrained]: ...

    def reference_model(self, spec: RunSpec, seed: int, with_forget_set: bool) -> Steps[ModelAdapter]:
        """Return one of the many models that a per-example audit trains like the original."""

    def lock(self, *names: str) -> Steps[AbstractContextManager[object]]:
        """Wait until nobody else is computing what these names stand for."""
