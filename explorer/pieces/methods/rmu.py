"""Representation misdirection (Li et al., arXiv 2403.03218), as OpenUnlearning runs it on TOFU: on all weights."""

from functools import lru_cache

import numpy as np
from pydantic import Field

from explorer import random_streams
from explorer.errors import UserError
from explorer.pieces.engine_types import Batch, Outputs, Settings, Tensor
from explorer.pieces.method import register
from explorer.pieces.methods.graddiff import GradientDifference
from explorer.pieces.phases import Phase, with_warm_up

DEPTH = 7 / 16  # the published layer is number 7 of 16


@lru_cache(8)
def random_direction(seed: int, width: int) -> np.ndarray:
    """Return a unit vector. Its entries are drawn evenly from 0 to 1, as in the authors' code."""
    vector = np.random.RandomState([seed, random_streams.STEERING_DIRECTION]).random_sample(width)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


@register
class RepresentationMisdirection(GradientDifference):
    name, label, position = "rmu", "RMU", 6
    help = "Steers one layer's output on forget answers towards a random vector, and holds it on retain answers."
    seeded = True

    steering_coefficient: float = Field(default=2.0, gt=0, description="The length of that vector.")
    layer: int | None = Field(default=None, ge=0, description="The block, from 0. By default 7/16 of the way up.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [with_warm_up(self.forget_loss, self.retain_loss, settings, self.weight_decay)]

    def activations(self, outputs: Outputs) -> Tensor:
        blocks = outputs.block_count
        if (layer := int(DEPTH * blocks) if self.layer is None else self.layer) >= blocks:
            raise UserError(f"RMU's layer counts from 0, and {blocks} blocks were found in this model.")
        return outputs.block_output(layer)

    def distance(self, batch: Batch, own: Tensor, target: Tensor) -> Tensor:
        """Return the squared difference, as a mean over each answer's tokens and the layer's width."""
        summed = batch.outputs.sum_by_sample((own - target).square().mean(1))
        return (summed / batch.samples.upload(batch.samples.target_counts)).sum()

    def forget_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        own = self.activations(batch.outputs)
        direction = batch.samples.upload(random_direction(batch.context.spec.seed, own.shape[1]))
        return self.distance(batch, own, self.steering_coefficient * direction)

    def retain_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        original = self.activations(batch.context.teacher.outputs(batch.samples))
        return self.distance(batch, self.activations(batch.outputs), original)
