"""What the runs of a comparison have in common: an original model, its splits and their evaluator."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from explorer.engine.evaluator import Evaluator, predict
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.original import OriginalModel
from explorer.engine.runtime.memory import MemoryProfile, profile_memory
from explorer.engine.runtime.precision import configured
from explorer.engine.samples import Samples
from explorer.engine.splits import Splits
from explorer.engine.task import Task
from explorer.pieces.method import METHODS, Method, method_class
from explorer.pieces.metric import ON_REQUEST, Metric
from explorer.pieces.order import ORDERS, Batches, Order
from explorer.pieces.proxy import PROXIES, Proxy
from explorer.pieces.registry import Registry
from explorer.records.runs import Provenance
from explorer.records.searches import Search
from explorer.spec.catalog import STRICT
from explorer.spec.comparison import RunSpec
from explorer.spec.costs import Costs
from explorer.spec.forget import ForgetSet
from explorer.spec.settings import DataSizes, Settings
from explorer.steps import Steps, inside

SAMPLES_ON_DEVICE = 4096  # at a time, of a whole training split


class Pieces(NamedTuple):
    """Where the engine looks its pieces up. A user's functions are added for the work that needs them."""

    methods: Registry[type[Method]] = METHODS
    proxies: Registry[Proxy] = PROXIES
    orders: Registry[Order] = ORDERS
    metrics: Registry[Metric] = ON_REQUEST


@dataclass(frozen=True)
class Setup:
    task: Task
    splits: Splits
    evaluator: Evaluator
    original: OriginalModel
    memory: MemoryProfile
    provenance: Provenance
    pieces: Pieces
    run_id: Callable[[RunSpec], str] = attrgetter("id")  # a store may have to give a run another
    # The original and the retrained model as audits have examined them, by the digest of a user's retrained weights.
    references: dict[str | None, Any] = field(default_factory=dict)

    @property
    def tolerance(self) -> float:
        return self.task.kind.tolerance(len(self.splits.forget))

    def data_sizes(self, settings: Settings) -> DataSizes:
        return DataSizes(self.splits.request_sizes, len(self.splits.retain_to_train_on(settings)))

    def epoch_steps(self, settings: Settings) -> list[int]:
        return settings.epoch_steps(self.data_sizes(settings))

    def batches(self, spec: RunSpec, scores: np.ndarray, positions: np.ndarray, epoch: int = 0) -> Batches:
        """Put some positions in the forget set, such as one request's, into batches in a run's order."""
        order, rows = self.pieces.orders[spec.order], self.splits.forget.ids[positions]
        return [positions[batch] for batch in order.batches(rows, scores[positions], spec.batch_size, spec.seed, epoch)]

    def first_rate(self, spec: RunSpec) -> float:
        """Return where a search starts. It ignores the run's own `lr`, so that one search has one result."""
        method = method_class(spec.method, spec.schedule, self.pieces.methods)
        return method.usual_rate(spec) or spec.task_defaults.ascent_rate(spec, sum(self.epoch_steps(spec)))

    def new_search(self, spec: RunSpec, target: float, **state: Any) -> Search:
        return Search(order=spec.order, seed=spec.seed, target=target, tolerance=self.tolerance, **state)

    def costs(self, settings: Settings) -> Costs:
        return Costs(settings, self.data_sizes(settings), len(self.splits.test))

    def with_splits(self, splits: Splits) -> "Setup":
        if splits is self.splits:
            return self
        evaluator = Evaluator(splits, self.evaluator.precision, self.evaluator.chunk_size)
        original = OriginalModel(self.original.model, evaluator, self.task.make_untrained)
        return replace(self, splits=splits, evaluator=evaluator, original=original)


def make_setup(
    task: Task,
    model: ModelAdapter,
    splits: Splits,
    precision: str,
    provenance: Provenance,
    pieces: Pieces | None = None,
) -> Setup:
    memory = profile_memory(model, splits.train)
    evaluator = Evaluator(splits, precision, memory.chunk_size)
    original = OriginalModel(model, evaluator, task.make_untrained)
    return Setup(task, splits, evaluator, original, memory, provenance, pieces or Pieces())


def choose_hardest(forget_set: ForgetSet, model: ModelAdapter, train: Samples) -> Steps[ForgetSet]:
    """Fill in a set of the hardest samples from the original model's margins. Any other set is returned as it is."""
    if not forget_set.hardest:
        return forget_set
    device, margins = model.device, []
    chunk_size = profile_memory(model, train[:2].on(device)).chunk_size
    for part in train.batches(SAMPLES_ON_DEVICE):
        # In strict arithmetic, so that runs of every precision forget the same samples.
        predicting = inside(lambda: configured(device, STRICT), predict(model, part.on(device), chunk_size, STRICT))
        margins.append((yield from predicting).margins)
    return forget_set.with_lowest_margins(train.ids, np.concatenate(margins))
