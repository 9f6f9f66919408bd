"""How an original model is fine-tuned, and on how many samples it is measured. Each task has its own figures."""

import math
from dataclasses import dataclass

MAX_ADAPTIVE_EPOCHS = 30


@dataclass(frozen=True)
class Recipe:
    size: int  # side of the model's input in pixels or, for forecasts, the tokens of a typical text
    epochs: int
    lr: float  # Adam's rate; the peak where the schedule is one cycle
    batch_size: int = 64
    one_cycle: bool = True
    flips: bool = True
    classes: int | None = None  # keep only the first so many classes
    train_per_class: int | None = None
    test_per_class: int | None = None
    min_steps: int = 0  # a small training set gets more than `epochs`, to reach this
    weight_decay: float = 0  # decoupled, as in AdamW
    warms_up: bool = False  # whether the learning rate rises in a line for an epoch, and then falls in one

    def epochs_for(self, train_size: int) -> int:
        needed = math.ceil(self.min_steps / math.ceil(train_size / self.batch_size))
        return max(self.epochs, min(needed, MAX_ADAPTIVE_EPOCHS))


@dataclass(frozen=True)
class SampleSizes:
    """Caps on the fixed samples that stand in for a whole split, so that watching a run costs less than the run."""

    retain_train: int  # in final figures
    live_forget: int  # in evaluations and stopping rules
    live_retain: int
    followed: int  # forget samples whose predictions each evaluation records
