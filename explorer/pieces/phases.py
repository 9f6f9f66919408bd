"""The phases that a method is made of."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from explorer.pieces.engine_types import Batch, Context, Settings, Tensor

Loss = Callable[[Tensor, Batch], Tensor]  # from the logits of a batch to a sum over its samples
REPAIR_BATCH_SIZE = 32  # the run's own can be too small for BatchNorm to take useful statistics of


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    return batch.cross_entropy()


def negative_cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    """Descending −ℓ is θ ← θ + η ∇ℓ(θ; batch): the paper's equation 1, where the optimizer is plain SGD."""
    return -batch.cross_entropy()


@dataclass(frozen=True)
class Pass:
    """One pass over a set. Each step lowers a weighted sum of two losses, each a mean over its batch.

    Over the forget set, a retain loss gets a retain batch of the same size. Over the retain set, a forget loss gets the
    forget batches round and round. Over both, the two sets are shuffled together, and a step's loss is the mean over
    all of its samples. A term of weight 0 is left out, and so cannot move BatchNorm's statistics.
    """

    forget_loss: Loss | None = None
    retain_loss: Loss | None = None
    forget_weight: float = 1
    retain_weight: float = 1
    over: Literal["forget", "retain", "both"] = "forget"
    shared: bool = False  # whether both batches go through the model together, and so share BatchNorm's statistics
    batch_size: int | None = None  # of a pass over the retain set, if not the run's
    retain_share: float = 1  # how much of the retain set takes part in a pass over both
    first_epochs: float = math.inf  # if only so many epochs have this pass

    @property
    def uses_forget(self) -> bool:
        return self.forget_loss is not None and self.forget_weight > 0

    @property
    def uses_retain(self) -> bool:
        return self.retain_loss is not None and self.retain_weight > 0

    @property
    def batch_count(self) -> int:
        """The batches in one step."""
        return 1 if self.over == "both" else self.uses_forget + self.uses_retain

    def size(self, forget_size: int, retain_size: int) -> int:
        """Return the size of the set that it goes over."""
        both = forget_size + int(self.retain_share * retain_size)
        return {"forget": forget_size, "retain": retain_size, "both": both}[self.over]

    def steps(self, batch_size: int, forget_size: int, retain_size: int) -> int:
        return math.ceil(self.size(forget_size, retain_size) / (self.batch_size or batch_size))


@dataclass(frozen=True)
class Epoch:
    """The passes of one epoch. Without any, the weights are changed by other means, which counts as one step."""

    passes: tuple[Pass, ...]
    uses_forget: bool  # whether it takes forget samples in the run's order
    uses_retain: bool

    def steps(self, batch_size: int, forget_size: int, retain_size: int) -> int:
        return sum(within.steps(batch_size, forget_size, retain_size) for within in self.passes) or 1

    def samples(self, forget_size: int, retain_size: int) -> int:
        """Return roughly how many samples it takes a gradient of."""
        stepped_on = sum(within.batch_count * within.size(forget_size, retain_size) for within in self.passes)
        return stepped_on or forget_size + self.uses_retain * retain_size


@dataclass(frozen=True)
class Train:
    """A phase of training with a new optimizer. Each epoch makes the passes in turn."""

    passes: Sequence[Pass]
    epochs: int | None = None  # if not the run's
    lr: float | None = None  # if not the run's
    lr_schedule: Callable[[float], float] | None = None  # from the epochs done, to a multiple of that learning rate
    weight_decay: float | None = None  # if not the optimizer's. Adam's is decoupled, as in AdamW

    def plan(self, usual_epochs: int) -> list[Epoch]:
        epochs = []
        for index in range(self.epochs or usual_epochs):
            passes = tuple(within for within in self.passes if index < within.first_epochs)
            # The size of the retain set counts the steps of a pass over it, even without a retain loss.
            uses_retain = any(within.uses_retain or within.over != "forget" for within in passes)
            epochs.append(Epoch(passes, any(within.uses_forget for within in passes), uses_retain))
        return epochs


@dataclass(frozen=True)
class Prepare:
    """A phase that computes what a later one needs. A function that takes long is a generator, so that it can pause."""

    function: Callable[[Context], Iterable[object] | None]

    def plan(self, usual_epochs: int) -> list[Epoch]:
        return []


@dataclass(frozen=True)
class Edit:
    """A phase that changes the weights at once, without an optimizer. Its function may be a generator too."""

    function: Callable[[Context], Iterable[object] | None]
    uses_retain: bool = False

    def plan(self, usual_epochs: int) -> list[Epoch]:
        return [Epoch((), False, self.uses_retain)]


@dataclass(frozen=True)
class Call:
    """A phase that hands the model to a user's function. Each batch that it draws counts as a step."""

    function: Callable[..., object] | None  # None if it is loaded from the source that was kept of it
    parameters: Mapping[str, str]

    def plan(self, usual_epochs: int) -> list[Epoch]:
        return [Epoch((), True, True)]


Phase = Train | Prepare | Edit | Call
CACHE_TEACHER_LOGITS = Prepare(lambda context: context.teacher.cache_forget_logits())


def warm_up_then_decay(epochs: int, epochs_done: float) -> float:
    """Return the share of the learning rate, which rises in a line for an epoch and then falls in one to 0."""
    return epochs_done if epochs_done < 1 else (epochs - epochs_done) / (epochs - 1)


def with_warm_up(forget_loss: Loss, retain_loss: Loss, settings: Settings, weight_decay: float) -> Train:
    """Return training as it is published for language models: both losses in each step, at that learning rate."""
    schedule = partial(warm_up_then_decay, settings.epochs)
    return Train([Pass(forget_loss, retain_loss)], lr_schedule=schedule, weight_decay=weight_decay)


def repair_phases(epochs: int, lr: float) -> list[Train]:
    """Return descent on the retain set, which can follow any method."""
    descent = Pass(retain_loss=cross_entropy, over="retain", batch_size=REPAIR_BATCH_SIZE)
    return [Train([descent], epochs, lr)] if epochs else []
