"""What the runs of a comparison have in common: an original model, its splits and their evaluator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter

from numpy.typing import ArrayLike
from torch import Tensor, nn

from explorer.engine.evaluator import Evaluator
from explorer.engine.methods import Method
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.original import OriginalModel
from explorer.engine.runtime.memory import MemoryProfile, profile_memory
from explorer.engine.splits import Splits
from explorer.records import Provenance
from explorer.spec.orders import Arrange
from explorer.spec.settings import RunSpec, Settings

UserScorer = Callable[[nn.Module, Tensor, Tensor], ArrayLike]


@dataclass(frozen=True)
class Plugins:
    """The functions that a caller of the Python API brings. Orders and methods go by their names in a spec."""

    scorer: UserScorer | None = None
    orders: Mapping[str, Arrange] = field(default_factory=dict)
    methods: Mapping[str, Method] = field(default_factory=dict)


@dataclass(frozen=True)
class Setup:
    splits: Splits
    evaluator: Evaluator
    original: OriginalModel
    memory: MemoryProfile
    provenance: Provenance
    plugins: Plugins
    run_id: Callable[[RunSpec], str] = attrgetter("id")  # a store may have to give a run another

    def schedule(self, settings: Settings) -> list[int]:
        """Return the number of steps in each epoch of a run."""
        return settings.schedule(self.splits.request_sizes)

    def with_splits(self, splits: Splits) -> "Setup":
        if splits is self.splits:
            return self
        evaluator = Evaluator(splits, self.evaluator.precision, self.evaluator.chunk_size)
        return replace(self, splits=splits, evaluator=evaluator, original=OriginalModel(self.original.model, evaluator))


def make_setup(
    model: ModelAdapter, splits: Splits, precision: str, provenance: Provenance, plugins: Plugins | None = None
) -> Setup:
    memory = profile_memory(model, splits.train)
    evaluator = Evaluator(splits, precision, memory.chunk_size)
    return Setup(splits, evaluator, OriginalModel(model, evaluator), memory, provenance, plugins or Plugins())
