"""Random labels (the baseline of Fan et al., arXiv 2310.12508): training the forget samples towards other classes."""

from functools import lru_cache

import numpy as np
from pydantic import Field

from explorer import random_streams
from explorer.pieces.engine_types import Batch, ForgetSet, Settings, Tensor
from explorer.pieces.method import PUBLISHED, Method, register, step_matched
from explorer.pieces.phases import Pass, Phase, Train, cross_entropy
from explorer.pieces.task_kinds import IMAGES

# What SalUn's code trains all of its methods with.
SALUN_SETTINGS = {"optimizer": "sgd-momentum", "lr": 0.01, "epochs": 10, "batch_size": 256}


def salun_lr_schedule(epochs_done: float) -> float:
    return 0.1 ** ((epochs_done >= 91) + (epochs_done >= 136))


@lru_cache(8)
def _random_integers(seed: tuple[int, ...], lowest: int, class_count: int, split_size: int) -> np.ndarray:
    """Return a number for each row of the training split, so that a sample gets the same one in every order."""
    return np.random.RandomState(seed).randint(lowest, class_count, split_size)


def wrong_label_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the cross-entropy against a wrong label, which is drawn once for each sample and seed."""
    samples, class_count = batch.samples, logits.shape[1]
    seed = (batch.context.spec.seed, random_streams.WRONG_LABELS)
    shifts = _random_integers(seed, 1, class_count, len(samples.targets))
    wrong_labels = (samples.labels + shifts[samples.ids]) % class_count
    return batch.cross_entropy(wrong_labels)


def random_label_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the cross-entropy against a label that is drawn anew in each epoch, from all classes."""
    samples, seed = batch.samples, (batch.context.spec.seed, batch.epoch, random_streams.RANDOM_LABELS)
    labels = _random_integers(seed, 0, logits.shape[1], len(samples.targets))[samples.ids]
    return batch.cross_entropy(labels)


@register
class StepMatchedRandomLabels(Method):
    name, label, position = "relabel", "Random labels", 3
    help = "Trains forget samples towards random labels, and retain samples as usual."
    tasks = (IMAGES,)
    uses_retain_weight, seeded = True, True

    def phases(self, settings: Settings) -> list[Phase]:
        return [step_matched(wrong_label_loss, cross_entropy, settings)]


@register
class RandomLabels(StepMatchedRandomLabels):
    schedule, usual_settings, uses_retain_weight = PUBLISHED, SALUN_SETTINGS, False

    weight_decay: float = Field(default=5e-4, ge=0, description="The optimizer's weight decay.")
    mixed: bool = Field(
        default=False,
        description="Shuffle the forget set among the retain set. By default on Tiny ImageNet and CIFAR-100.",
    )

    @classmethod
    def usual_parameters(cls, dataset: str, forget_set: ForgetSet) -> dict[str, object]:
        return {"mixed": True} if dataset in ("tiny-imagenet", "cifar100") else {}

    def phases(self, settings: Settings) -> list[Phase]:
        passes = [Pass(forget_loss=random_label_loss), Pass(retain_loss=cross_entropy, over="retain")]
        if self.mixed:
            passes = [Pass(random_label_loss, cross_entropy, over="both", shared=True)]
        return [Train(passes, lr_schedule=salun_lr_schedule, weight_decay=self.weight_decay)]
