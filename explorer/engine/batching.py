"""Which samples each step takes. The order says when the forget samples come; all else is the same in every order."""

from functools import cached_property, reduce
from itertools import cycle
from operator import add
from typing import NamedTuple

import numpy as np

from explorer import random_streams
from explorer.engine.samples import Samples
from explorer.engine.splits import Splits
from explorer.pieces.order import into_batches
from explorer.pieces.phases import Pass
from explorer.spec.comparison import RunSpec


class StepBatches(NamedTuple):
    within: Pass
    forget: Samples  # either may be empty
    retain: Samples


class Batcher:
    def __init__(self, splits: Splits, spec: RunSpec) -> None:
        self.splits, self.retain = splits, splits.retain_to_train_on(spec)
        self.batch_size, self.seed = spec.batch_size, spec.seed

    def _stream(self, *name: int) -> np.random.RandomState:
        return np.random.RandomState([self.seed, *name])

    @cached_property
    def matching_retain_batches(self) -> list[Samples]:
        """Full, shuffled retain batches. They are cycled, so that each forget batch has one."""
        size = min(self.batch_size, max(self.splits.request_sizes), len(self.retain))
        shuffled = self._stream(random_streams.MATCHING_RETAIN_BATCHES).permutation(len(self.retain))
        return [self.retain[rows] for rows in into_batches(shuffled, size) if len(rows) == size]

    def retain_pass(self, epoch: int, batch_size: int | None = None) -> list[Samples]:
        """Return the retain set in a new shuffle. The batches are of equal size, so that none is a single sample."""
        shuffled = self._stream(epoch, random_streams.RETAIN_PASS).permutation(len(self.retain))
        steps = Pass(over="retain", batch_size=batch_size).steps(self.batch_size, 0, len(self.retain))
        return [self.retain[rows] for rows in np.array_split(shuffled, steps)]

    def _mixed_pass(self, within: Pass, forget: Samples, epoch: int) -> list[StepBatches]:
        """Shuffle a fixed share of the retain set among the forget samples, which keep their order."""
        size = within.size(len(forget), len(self.retain))
        chosen = self._stream(random_streams.MIXED_RETAIN_SAMPLES).permutation(len(self.retain))[: size - len(forget)]
        places = self._stream(epoch, random_streams.MIXED_POSITIONS).permutation(size)
        result, forgotten = [], 0
        for rows in np.array_split(places, within.steps(self.batch_size, len(forget), len(self.retain))):
            retain = self.retain[chosen[rows[rows < len(chosen)]]]
            count = len(rows) - len(retain)
            result.append(StepBatches(within, forget[forgotten : forgotten + count], retain))
            forgotten += count
        return result

    def one_pass(self, within: Pass, forget_batches: list[Samples], epoch: int, steps_taken: int) -> list[StepBatches]:
        """Return a pass's steps. `epoch` and `steps_taken` are counted from the start of the request."""
        nothing = self.retain[:0]
        if within.over == "both":
            return self._mixed_pass(within, reduce(add, forget_batches), epoch)
        if within.over == "retain":
            beside = cycle(forget_batches if within.uses_forget else [nothing])
            return [StepBatches(within, next(beside), batch) for batch in self.retain_pass(epoch, within.batch_size)]
        retain = self.matching_retain_batches if within.uses_retain else [nothing]
        numbered = enumerate(forget_batches, steps_taken)
        return [StepBatches(within, batch, retain[step % len(retain)]) for step, batch in numbered]
