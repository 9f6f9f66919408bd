"""The one cost model, in forward passes of one sample. Progress bars use it as it is, and forecasts as seconds."""

import math
from dataclasses import dataclass

from explorer.pieces.proxy import OWN_SCORES, PROXIES
from explorer.spec.comparison import TUNING_TRIALS
from explorer.spec.computed_orders import can_be_differentiated
from explorer.spec.recipes import Recipe
from explorer.spec.settings import DataSizes, Settings

STEP_COST = 4  # of one sample in a training step
USUAL_TRIALS = 4  # of a search for a learning rate
ORDER_ROUND_COST = 10  # in runs without evaluation
ORDERS_IN_A_ROUND = 4  # of a search by trials, with the shuffles that it is held against


def training_cost(recipe: Recipe, samples: int, step_overhead: float = 0) -> float:
    return recipe.epochs_for(samples) * samples * (STEP_COST + step_overhead / recipe.batch_size)


@dataclass(frozen=True)
class Costs:
    settings: Settings
    sizes: DataSizes
    test: int  # samples
    step_overhead: float = 0  # what a training step costs whatever its batch size

    @property
    def forget(self) -> int:
        return sum(self.sizes.requests)

    @property
    def evaluation(self) -> int:
        return self.forget + min(self.settings.sample_sizes.retain_train, self.sizes.retain) + self.test

    @property
    def scoring(self) -> int:
        return PROXIES[self.settings.proxy or OWN_SCORES].cost * self.forget

    @property
    def unlearning(self) -> float:
        samples = self.settings.samples_stepped_on(self.sizes)
        return STEP_COST * samples + self.step_overhead * math.ceil(samples / self.settings.batch_size)

    @property
    def evaluation_count(self) -> int:
        """How many live evaluations follow a run's steps."""
        return sum(min(self.settings.points_per_epoch, steps) for steps in self.settings.epoch_steps(self.sizes))

    @property
    def run(self) -> float:
        limits = self.settings.sample_sizes
        live = min(limits.live_forget + limits.live_retain, self.test) + min(limits.followed, self.forget)
        return self.unlearning + self.evaluation_count * live + self.evaluation

    @property
    def ablation(self) -> int:
        both_move = self.settings.batchnorm == "update" and (self.settings.lr or self.settings.changes_at_rate_zero)
        return 2 * self.test if both_move else 0

    def search(self, tuning: bool = False) -> float:
        return (TUNING_TRIALS if tuning else USUAL_TRIALS) * (self.unlearning + self.forget)

    def order_search(self, rounds: int) -> float:
        if can_be_differentiated(self.settings):
            return (rounds + 1) * ORDER_ROUND_COST * self.unlearning
        return (rounds + 1) * ORDERS_IN_A_ROUND * (self.search() + self.evaluation)

    @property
    def repeat(self) -> float:
        """Of a run on one of the reference models of a per-example audit."""
        return (self.search() if self.settings.lr else self.unlearning) + self.evaluation

    def audit(self, with_references: bool) -> float:
        """Each model is evaluated, recalibrated and evaluated again, and relearns twice."""
        steps, batch_size = self.settings.task.relearning
        relearning_cost = 2 * steps * (STEP_COST * batch_size + self.step_overhead)
        of_one_model = self.settings.task.audit_passes * self.evaluation + relearning_cost
        return (3 if with_references else 1) * of_one_model + 2 * self.evaluation
