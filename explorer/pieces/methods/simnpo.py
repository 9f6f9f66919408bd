"""SimNPO (Fan et al., arXiv 2410.07163): NPO on the loss of a token, without the original model."""

from pydantic import Field

from explorer.pieces.engine_types import Batch, Settings, Tensor
from explorer.pieces.method import register
from explorer.pieces.methods.graddiff import GradientDifference
from explorer.pieces.phases import Phase, cross_entropy, with_warm_up


@register
class SimpleNegativePreference(GradientDifference):
    name, label, position = "simnpo", "SimNPO", 6
    help = "Like NPO, but an answer's pull fades by its mean loss, whatever its length."

    beta: float = Field(default=4.5, gt=0, description="How soon an answer's pull fades.")
    delta: float = Field(default=0.0, description="The loss at which its pull has halved.")
    gamma: float = Field(default=0.125, gt=0, description="The weight of the forget term.")

    def phases(self, settings: Settings) -> list[Phase]:
        return [with_warm_up(self.forget_loss, cross_entropy, settings, self.weight_decay)]

    def forget_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return −γ (2 / β) log σ(β (S / n − δ)), for an answer of n tokens whose losses sum to S."""
        from torch.nn.functional import logsigmoid

        mean_losses = batch.outputs.sample_losses() / batch.samples.upload(batch.samples.target_counts)
        return -2 * self.gamma / self.beta * logsigmoid(self.beta * (mean_losses - self.delta)).sum()
