"""The one training loop. Unlearning, fine-tuning and relearning all take their steps here."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial

import torch
from torch import Tensor

from explorer.engine.models.adapter import ModelAdapter, Outputs, make_dropout
from explorer.engine.runtime.precision import autocast
from explorer.engine.samples import Samples
from explorer.errors import is_out_of_memory
from explorer.spec.costs import STEP_COST
from explorer.steps import Steps, Work

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd-momentum": partial(torch.optim.SGD, momentum=0.9, fused=True),
    "sgd": partial(torch.optim.SGD, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, weight_decay=0.01, fused=True),
}


@dataclass(frozen=True)
class Term:
    """`weight` times the mean of a loss over a batch."""

    batch: Samples
    loss: Callable[[Outputs, Samples], Tensor] | None = None  # a sum over part of the batch; or else the cross-entropy
    weight: float = 1

    @cached_property
    def targets_per_sample(self) -> float:
        return float(self.batch.target_counts.sum()) / len(self.batch)

    def cross_entropy(self, outputs: Outputs) -> Tensor:
        """Return the loss of part of the batch, so that the mean over its samples is the mean over all its targets."""
        return per_sample(outputs.summed_loss, self.targets_per_sample)


def per_sample(summed_over_targets: Tensor, targets_per_sample: float) -> Tensor:
    return summed_over_targets if targets_per_sample == 1 else summed_over_targets / targets_per_sample


@dataclass(frozen=True)
class Objective:
    """What one step lowers: the sum of its terms, with dropout before the head."""

    terms: Sequence[Term]
    dropout_rate: float
    dropout_seed: tuple[int, ...]
    shared_pass: bool = False  # whether all terms go through the model together, and so share running statistics


class Callback:
    def before_update(self, trainer: "Trainer") -> None:
        """Called when a step's gradients are complete, before the optimizer uses them."""

    def after_step(self, trainer: "Trainer") -> Iterable[object]:
        """Called after each step. It may yield records and pauses, and may set `trainer.stopped_by`."""
        return ()

    def at_end(self, trainer: "Trainer") -> Iterable[object]:
        """Called by `Trainer.finish`, after the last step."""
        return ()


class Trainer:
    def __init__(
        self,
        model: ModelAdapter,
        precision: str,
        update_statistics: bool,
        callbacks: Sequence[Callback] = (),
        micro_batch_size: int | None = None,
    ) -> None:
        """A batch above `micro_batch_size` is split, and its gradients are accumulated."""
        self.model, self.precision, self.update_statistics = model, precision, update_statistics
        self.callbacks, self.micro_batch_size = callbacks, micro_batch_size
        self.parameters = model.parameters
        self.step = 0  # how many have been taken
        self.epochs_done = self._epochs_before_step = Fraction(0)
        self.stopped_by: str | None = None
        self._one = torch.ones((), device=model.device)  # or every backward pass would fill a new one
        self.batch_loss = self._one  # the mean cross-entropy of the latest step's last term, left on the device

    def fit(
        self, optimizer: torch.optim.Optimizer, objectives: Iterable[Objective], epoch_steps: int = 1
    ) -> Steps[None]:
        """Take a step on each objective, until a callback stops the training. `epoch_steps` of them are an epoch."""
        for objective in objectives:
            self.compute_gradients(objective)
            for callback in self.callbacks:
                callback.before_update(self)
            optimizer.step()
            optimizer.zero_grad()
            yield from self._end_step(Fraction(1, epoch_steps))
            if self.stopped_by:
                return
            yield Work(STEP_COST * sum(len(term.batch) for term in objective.terms))

    def count_as_step(self, batch: Samples, share_of_epoch: Fraction, steps: int = 1) -> Steps[None]:
        """Tell the callbacks of a change to the weights that was made elsewhere. Its loss is measured on `batch`.

        If it took several steps, nothing is recorded of any but the last.
        """
        self.step += steps - 1
        self.model.set_mode(update_statistics=False)
        with torch.no_grad(), autocast(self.model.device, self.precision):
            self.batch_loss = Term(batch).cross_entropy(self.model.forward([batch])[0]) / len(batch)
        yield from self._end_step(share_of_epoch)
        yield Work(STEP_COST * len(batch))

    def _end_step(self, share_of_epoch: Fraction) -> Steps[None]:
        self.step += 1
        self._epochs_before_step, self.epochs_done = self.epochs_done, self.epochs_done + share_of_epoch
        for callback in self.callbacks:
            yield from callback.after_step(self)

    def passed_a_mark(self, marks_per_epoch: int) -> bool:
        """Return whether the latest step reached one of some marks, which divide each epoch evenly."""
        return math.floor(self.epochs_done * marks_per_epoch) > math.floor(self._epochs_before_step * marks_per_epoch)

    def finish(self) -> Steps[None]:
        for callback in self.callbacks:
            yield from callback.at_end(self)

    def compute_gradients(self, objective: Objective) -> None:
        """If memory runs out, start again with smaller pieces. That is exact unless statistics are updated."""
        while True:
            passes = self._passes(objective)
            try:
                return self._accumulate(objective, passes)
            except RuntimeError as error:
                largest = max(len(samples) for pieces in passes for _, samples in pieces)
                if self.update_statistics or largest == 1 or not is_out_of_memory(error):
                    raise
            self.model.module.zero_grad()
            self.micro_batch_size = largest // 2

    def _passes(self, objective: Objective) -> list[list[tuple[Term, Samples]]]:
        """Return, for each forward pass, its samples with the terms that they belong to."""
        if self.update_statistics and objective.shared_pass:
            return [[(term, term.batch) for term in objective.terms]]
        size = None if self.update_statistics else self.micro_batch_size
        return [[(term, piece)] for term in objective.terms for piece in term.batch.batches(size or len(term.batch))]

    def _accumulate(self, objective: Objective, passes: list[list[tuple[Term, Samples]]]) -> None:
        dropout = make_dropout(objective.dropout_rate, *objective.dropout_seed)
        self.model.set_mode(self.update_statistics)
        reported = []
        for pieces in passes:
            losses = []
            with autocast(self.model.device, self.precision):
                outputs = self.model.forward([samples for _, samples in pieces], dropout)
                for (term, samples), own in zip(pieces, outputs, strict=True):
                    loss = term.loss(own, samples) if term.loss else term.cross_entropy(own)
                    losses.append((loss if term.weight == 1 else term.weight * loss) / len(term.batch))
                    if term is objective.terms[-1]:
                        reported.append(term.cross_entropy(own).detach() / len(term.batch))
            sum(losses[1:], losses[0]).backward(self._one, inputs=self.parameters)
        self.batch_loss = sum(reported[1:], reported[0])
