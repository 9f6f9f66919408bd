"""A comparison of orders, its runs, and the searches for their learning rates. All are hashed into ids."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field, field_validator

from explorer.identity import digest
from explorer.pieces import method_parameters
from explorer.pieces.method import STEP_MATCHED
from explorer.pieces.order import ORDERS, PAPER, RANDOM
from explorer.pieces.proxy import PROXIES
from explorer.spec.fields import Digest, Offered, Percent, Seed, Traits, traits_of
from explorer.spec.settings import DEFAULTS, SCORED_ONLY, Settings
from explorer.user_files.user_code import is_registered_name

MAX_SEEDS = 100
MAX_ORIGINALS = 20
MAX_ORDER_ROUNDS = 200
MAX_METRICS = 20
AUTO = "auto"  # as a rate: the one at which Random ends with the forget set's usual target
TUNED = "tuned"  # as a rate: the one at which the method ends nearest to a retrained model
TUNING_TRIALS, TUNING_SEED = 8, 2**32 - 1
SEARCH_FIELDS = {"match_forget", "auto_lr", "tuned", "order_rounds"}  # of a comparison: how its runs are found


class RunSpec(Settings):
    order: Offered
    seed: Seed
    found_order: Digest | None = None  # of a computed order: the digest of the permutation that was found

    @property
    def id(self) -> str:
        return digest(self.original.id, self)

    @property
    def seeded(self) -> bool:
        """Whether another seed can give another run: by its order, dropout, retain batches or wrong labels."""
        masked = self.ascent_dropout and self.dropout > 0
        return ORDERS[self.order].seeded or masked or self.trains_on_retain or self.method_class.seeded

    def comparison(self) -> "Comparison":
        """Return the comparison that consists of this run alone."""
        shared: dict[str, Any] = self.shared() | {"proxy": self.proxy or self.task.usual_proxy}
        return Comparison(**shared, order=(self.order,), seeds=(self.seed,), found_order=self.found_order)


class Comparison(Settings):
    order: tuple[Offered, ...] = Field(
        default=PAPER, min_length=1, description="The orders to compare. NAME= before one of your own gives it a name."
    )
    seeds: tuple[Seed, ...] = Field(
        default=(0,),
        min_length=1,
        max_length=MAX_SEEDS,
        description="Each seed draws its own shuffle and dropout masks.",
    )

    metric: Annotated[tuple[Offered, ...], Traits("Further metrics")] = Field(
        default=(), max_length=MAX_METRICS, description="Further metrics, which an audit of the runs then measures."
    )

    # How the rate and a computed order are found. The runs that come of it know nothing of these four.
    match_forget: Annotated[Percent | None, Traits("Equal forgetting", percent=True)] = Field(
        default=None,
        description="Give each order and seed its own learning rate, which leaves this percentage of the forget set.",
    )
    auto_lr: bool = Field(default=False, description="Asked for as `lr` = auto.")
    tuned: bool = Field(default=False, description="Asked for as `lr` = tuned.")
    order_rounds: int = Field(
        default=8, ge=1, le=MAX_ORDER_ROUNDS, description="Rounds of the search for an optimized or adversarial order."
    )

    found_order: Digest | None = Field(
        default=None, description="Repeats an order that was found, at the given learning rate."
    )
    more_bases: tuple[Seed, ...] = Field(
        default=(), max_length=MAX_ORIGINALS - 1, description="The rest of a list of base seeds."
    )

    @field_validator("order", "seeds", "metric")
    @classmethod
    def _once_each(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))

    def matched_at(self, target: float) -> Self:
        return self.replace(match_forget=target, auto_lr=False, tuned=False)

    @property
    def asks_for_a_rate(self) -> bool:
        return bool(self.lr or self.auto_lr or self.tuned or self.match_forget is not None)

    @property
    def lr_as_asked(self) -> float | str:
        return TUNED if self.tuned else AUTO if self.auto_lr else self.lr

    @property
    def param_as_asked(self) -> str | None:
        """The parameters, with any that would be switched on or tuned if they were left out."""
        method = self.method_class
        spelt_out = list(method.usual_parameters(self.dataset, self.forget_set))
        if not self.tuned and self.parameters.keys().isdisjoint(method.tuned_parameters):
            spelt_out += method.tuned_parameters
        return method_parameters.join({name: method.model_fields[name].default for name in spelt_out} | self.parameters)

    def per_base_seed(self) -> list[Self]:
        seeds = dict.fromkeys((self.base_seed, *self.more_bases))
        return [self.replace(base_seed=seed, more_bases=()) for seed in seeds]

    @property
    def orders_to_run(self) -> tuple[str, ...]:
        """The orders that were asked for, or one of them if no order can change the method."""
        if not self.ignores_order:
            return self.order
        return (RANDOM,) if RANDOM in self.order else self.order[:1]

    @property
    def computed_orders(self) -> list[str]:
        return [order for order in self.order if ORDERS[order].computed]

    @property
    def uses_retain_samples(self) -> bool:
        return super().uses_retain_samples or len(self.computed_orders) == len(self.order)

    def _idle_for(self, order: str) -> list[str]:
        """Return the settings that cannot matter to an order's runs."""
        idle = [] if ORDERS[order].scored else [*SCORED_ONLY]
        if "passes" not in PROXIES[self.proxy or self.task.usual_proxy].settings:
            idle.append("passes")
        plan = self.plan
        if len(plan) - self.repair_epochs == 1:
            idle.append("rescore")
        if self.batchnorm == "frozen":
            idle.append("bn_momentum")
        has_two_batches = any(within.batch_count == 2 for epoch in plan for within in epoch.passes)
        if self.batchnorm == "frozen" or self.schedule != STEP_MATCHED or not has_two_batches:
            idle.append("shared_pass")
        if not self.method_class.uses_retain_weight:
            idle.append("retain_weight")
        if not self.trains_on_retain:
            idle.append("hold_out_retain")
        return idle

    @property
    def idle_settings(self) -> set[str]:
        """The settings that cannot matter to any of its runs."""
        takes_steps = self.method_class.uses_lr or self.repair_epochs
        is_needed = {
            "order_rounds": self.computed_orders,
            "forget_seed": self.forget_set.is_random,
            "repair_lr": self.repair_epochs,
            "weights_key": self.weights,
            "model_output": is_registered_name(self.model),
            "clip_norm": takes_steps,
            "ascent_dropout": takes_steps,
        }
        for_every_order = set.intersection(*({*self._idle_for(order)} for order in self.orders_to_run))
        unneeded = {name for name, needed in is_needed.items() if not needed}
        return {*for_every_order, *self.task.unused_settings, *unneeded}

    def _shared_with(self, order: str) -> dict[str, Any]:
        """Return the settings that an order's runs share. Idle ones are reset, so that a run has one id."""
        idle = self._idle_for(order)
        shared = {name: value for name, value in self.shared().items() if name not in idle}
        return {"proxy": None, "found_order": self.found_order if ORDERS[order].computed else None} | shared

    def runs(self) -> list[RunSpec]:
        """Return the runs: one for each seed and order, on the first original.

        Where the rate is searched for, `lr` is a placeholder.
        """
        shared = {order: self._shared_with(order) for order in self.orders_to_run}
        return [RunSpec(**shared[order], order=order, seed=seed) for seed in self.seeds for order in shared]

    def searches(self) -> list["RateSearch"]:
        """Return the search for each of `runs`, in their order, or none if the rate is given."""
        if self.match_forget is not None:
            return [
                RateSearch(run, self.match_forget, rounds=self.order_rounds if ORDERS[run.order].computed else None)
                for run in self.runs()
            ]
        if self.tuned:
            (random,) = self.replace(order=[RANDOM], seeds=[TUNING_SEED]).runs()
            return [RateSearch(random, 0, tuning=True)] * len(self.runs())
        if self.auto_lr:
            (random,) = self.replace(order=[RANDOM], seeds=[0]).runs()
            return [RateSearch(random, self.default_target, auto=True)] * len(self.runs())
        return []

    def key_of(self, run: RunSpec) -> tuple[object, ...]:
        """Return what tells one of `runs` from all other runs, before its rate is known."""
        return run.id, self.match_forget, self.auto_lr, self.tuned, ORDERS[run.order].computed and self.order_rounds

    def distinct_searches(self) -> list["RateSearch"]:
        return list({search.id: search for search in self.searches()}.values())


@dataclass(frozen=True)
class RateSearch:
    """A search for the rate at which a run ends with `target` forget-train accuracy.

    Ids share a prefix where trials help.
    """

    run: RunSpec
    target: float
    auto: bool = False  # for `lr` = auto, which aims lower on a weak model, and must forget something
    rounds: int | None = None  # for a computed order, which is searched for along with its rate
    tuning: bool = False  # for `lr` = tuned, whose target is not this one, but a retrained model

    @property
    def _any_rate(self) -> RunSpec:
        return self.run.replace(lr=0, eval_points=1, found_order=None)

    @property
    def _any_order(self) -> RunSpec:
        return self._any_rate.replace(order=RANDOM, **{name: DEFAULTS[name] for name in SCORED_ONLY})

    @property
    def group(self) -> str:
        """The id prefix of the searches that differ from this one only in order, proxy, seed and target."""
        return f"search-{self._any_order.replace(seed=0).id}-"

    @property
    def family(self) -> str:
        """The id prefix of the searches that have the very same trials.

        They differ only in their target or, where no forget sample is stepped on, in their order.
        """
        alike = self._any_rate if self.run.trains_on_forget else self._any_order
        return f"{self.group}{alike.id}-"

    @property
    def guide(self) -> "RateSearch | None":
        """The one other search that this one learns from: that of Random with seed 0, for the same target."""
        (random,) = self.run.comparison().replace(order=[RANDOM], seeds=[0]).runs()
        guide = replace(self, run=random)
        return None if guide.id == self.id else guide

    @property
    def id(self) -> str:
        aim = digest(self.target, self.rounds) if self.rounds else digest(self.target)
        return f"{self.family}{TUNED if self.tuning else AUTO if self.auto else aim}"


def field_traits(name: str) -> Traits:
    return traits_of(Comparison.model_fields[name]) if name in Comparison.model_fields else Traits()


def title(name: str) -> str:
    """Return how a setting, or a column beside the settings, is named on a page."""
    return field_traits(name).label or {"base": "Original weights"}.get(name) or name.replace("_", " ").capitalize()
