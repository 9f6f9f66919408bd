"""What a method is: its own typed parameters, and a list of phases."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict

from explorer.engine.methods.lazy_torch import F, torch
from explorer.spec.registry import Registry

if TYPE_CHECKING:
    from explorer.engine.models.adapter import ModelAdapter
    from explorer.engine.models.teacher import Teacher
    from explorer.engine.samples import Samples
    from explorer.spec.settings import RunSpec, Settings


@dataclass(frozen=True)
class Context:
    """What a phase can use while one request is unlearned."""

    model: ModelAdapter  # the one to change
    teacher: Teacher  # the model as it was when the request began
    forget: Samples
    spec: RunSpec
    cleanup: ExitStack  # closed when the request ends, for hooks and the like


@dataclass(frozen=True)
class Batch:
    labels: torch.Tensor
    samples: Samples
    context: Context

    def teacher_logits(self) -> torch.Tensor:
        return self.context.teacher.logits(self.samples)


Loss = Callable[["torch.Tensor", Batch], "torch.Tensor"]  # from the logits of a batch to a sum over its samples


def cross_entropy(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    return F.cross_entropy(logits, batch.labels, reduction="sum")


def negative_cross_entropy(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Descending −ℓ is θ ← θ + η ∇ℓ(θ; batch): the paper's equation 1, where the optimizer is plain SGD."""
    return -cross_entropy(logits, batch)


@dataclass(frozen=True)
class Train:
    """A phase that lowers (1 − α) × the forget loss + α × the retain loss, each a mean over its batch.

    It has a new optimizer, and takes one step for each forget batch of an epoch. A term of weight 0 is left out, and
    so cannot move BatchNorm's statistics.
    """

    forget_loss: Loss | None = None
    retain_loss: Loss | None = None
    retain_weight: float = 0  # α
    epochs: int | None = None  # if not the run's
    lr_factor: float = 1  # its learning rate, as a multiple of the run's

    @property
    def uses_forget(self) -> bool:
        return self.forget_loss is not None and self.retain_weight < 1

    @property
    def uses_retain(self) -> bool:
        return self.retain_loss is not None and self.retain_weight > 0

    @property
    def batch_count(self) -> int:
        """The batches in one step."""
        return self.uses_forget + self.uses_retain


@dataclass(frozen=True)
class Apply:
    """A phase that calls a function once: to edit the weights, or to prepare what a later phase needs.

    A function that takes long returns a task, so that it can be paused.
    """

    function: Callable[[Context], Iterable[object] | None]
    changes_model: bool = True


Phase = Train | Apply
CACHE_TEACHER_LOGITS = Apply(lambda context: context.teacher.cache_forget_logits(), changes_model=False)


class Method(BaseModel):
    """Subclass this and `register` it. Its fields are its parameters, which `--param NAME=VALUE` sets."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]  # as `--method` takes it
    label: ClassVar[str]
    help: ClassVar[str]
    position: ClassVar[int] = 100  # in lists of the methods
    uses_retain_weight: ClassVar[bool] = True  # whether `--retain-weight` matters to it
    dropout_by_default: ClassVar[bool] = True
    seeded: ClassVar[bool] = False  # whether its own losses draw anything from the run's seed

    def phases(self, settings: Settings) -> list[Phase]:
        raise NotImplementedError


class UserLoss(Method):
    """A forget loss that was given to the Python API. Only its name is stored, so it can be run only there."""

    help = "A loss of your own."
    _loss: Any = None  # a Loss; pydantic would load torch to read that annotation

    @classmethod
    def using(cls, loss: Loss) -> UserLoss:
        method = cls()
        method._loss = loss
        return method

    def phases(self, settings: Settings) -> list[Phase]:
        # Without its function, as in a stored run, these phases only describe what was done.
        return [Train(self._loss or negative_cross_entropy, cross_entropy, settings.retain_weight)]


@cache
def _describe_user_loss(label: str) -> type[Method]:
    return type(label, (UserLoss,), {"label": label, "__module__": __name__})


METHODS = Registry(_describe_user_loss)
MethodType = TypeVar("MethodType", bound=type[Method])


def register(method: MethodType) -> MethodType:
    """Offer a method in the options, in sweeps and on the pages."""
    METHODS[method.name] = method
    offered = sorted(METHODS.items(), key=lambda item: item[1].position)
    METHODS.clear()
    METHODS.update(offered)
    return method
