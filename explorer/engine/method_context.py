"""What the engine hands to a method's phases and losses."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from explorer.engine.models.adapter import ModelAdapter, Outputs
from explorer.engine.models.teacher import Teacher
from explorer.engine.samples import Samples
from explorer.engine.trainer import per_sample
from explorer.spec.comparison import RunSpec


@dataclass(frozen=True)
class Context:
    """What a phase can use while one request is unlearned."""

    model: ModelAdapter  # the one to change
    teacher: Teacher  # the model as it was when the request began
    forget: Samples
    retain: Samples  # those that may be trained on. They are on the host
    spec: RunSpec
    cleanup: ExitStack  # closed when the method ends, for hooks and the like
    after_update: list[Callable[[], None]] = field(default_factory=list)  # called after each step of the optimizer


@dataclass(frozen=True)
class Batch:
    """A step's batch or, where that is too large for memory, a part of it."""

    outputs: Outputs
    samples: Samples
    targets_per_sample: float  # in the whole batch
    epoch: int  # of its request, from 0
    context: Context

    @property
    def labels(self) -> Tensor:
        return self.outputs.targets

    def teacher_logits(self) -> Tensor:
        return self.context.teacher.logits(self.samples)

    def teacher_losses(self) -> Tensor:
        return self.outputs.kept_losses(self.teacher_logits())

    def cross_entropy(self, labels: np.ndarray | None = None) -> Tensor:
        """Return the loss against the batch's labels or against others. Its mean over samples is that over targets."""
        if labels is None:
            return per_sample(self.outputs.summed_loss, self.targets_per_sample)
        return F.cross_entropy(self.outputs.logits, self.samples.upload(labels), reduction="sum")

    def kl_divergence(self, logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
        """Return KL(teacher ‖ model) at a temperature, summed over the samples."""
        student, teacher = F.log_softmax(logits / temperature, 1), F.log_softmax(teacher_logits / temperature, 1)
        return F.kl_div(student, teacher, reduction="sum", log_target=True)


@dataclass
class Change:
    """A change of the model's weights, with what the method drew since the change before."""

    forget_rows: list[list[int]] = field(default_factory=list)  # of each batch. A retain batch has none
    batch: Samples | None = None  # the latest forget batch or, failing that, retain batch
    share_of_epoch: Fraction = Fraction(0)

    def add(self, batch: Samples, share_of_pass: Fraction, is_forget: bool) -> None:
        if is_forget or not any(self.forget_rows):
            self.batch = batch
        self.forget_rows.append(batch.ids.tolist() if is_forget else [])
        self.share_of_epoch += share_of_pass
