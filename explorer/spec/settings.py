"""What the runs of one comparison share, and what follows from that."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from pydantic import field_validator

from explorer.identity import digest
from explorer.pieces import method_parameters, order_names
from explorer.pieces.method import PUBLISHED, STEP_MATCHED, Method, method_class
from explorer.pieces.phases import Epoch, repair_phases
from explorer.spec import catalog
from explorer.spec.fields import traits_of
from explorer.spec.forget import ForgetSet
from explorer.spec.image_settings import PER_CHANNEL, ClassifierSettings, channels
from explorer.spec.origin import Origin, OriginalSpec
from explorer.spec.setting_groups import ForgetSettings, MethodSettings, ScoreSettings, StepSettings
from explorer.user_files import model_folders
from explorer.user_files.kept_data import KeptData, order_lists, sample_lists, user_scores
from explorer.user_files.user_code import KEPT_CODE, KeptCode, is_registered_name

MAX_STEPS = 200_000
MAX_POINTS = 400  # of a line on a chart


class DataSizes(NamedTuple):
    requests: Sequence[int]  # the forget samples of each
    retain: int  # the retain samples that a method may train on


class Settings(MethodSettings, ClassifierSettings, StepSettings, ScoreSettings, ForgetSettings, Origin):
    @field_validator("lr", "dropout", "retain_weight", "repair_lr")
    @classmethod
    def _no_negative_zero(cls, value: float) -> float:
        return abs(value)

    @property
    def forget_set(self) -> ForgetSet:
        return ForgetSet.parse(self.forget, self.forget_class, self.forget_seed)

    @property
    def default_target(self) -> float:
        return self.forget_set.default_target(self.task)

    @property
    def usual_settings(self) -> dict[str, object]:
        """The defaults that the task and the method bring."""
        method = self.method_class
        published = self.task.published_settings if method.schedule == PUBLISHED else {}
        return {**self.task.usual_settings, **method.usual_settings, **published, **self.task.unused_settings}

    @property
    def parameters(self) -> dict[str, str]:
        return method_parameters.split(self.param)

    @property
    def untuned_param(self) -> str | None:
        """The parameters, without those that tuning finds."""
        tuned = self.method_class.tuned_parameters
        return method_parameters.join({name: value for name, value in self.parameters.items() if name not in tuned})

    @property
    def method_class(self) -> type[Method]:
        return method_class(self.method, self.schedule)

    @property
    def configured_method(self) -> Method:
        return self.method_class.model_validate(self.parameters)

    @property
    def has_lr(self) -> bool:
        """Whether the method takes the run's learning rate: for our optimizer, or as a parameter of its own."""
        return self.method_class.uses_lr or self.lr_param is not None

    @property
    def unused_budget(self) -> list[str]:
        """Those of the learning rate and the epochs that the method does not take."""
        return ["lr"] * (not self.has_lr) + ["epochs"] * (not self.method_class.uses_lr)

    @property
    def method_name(self) -> str:
        """The method as `catalog.label` takes it, marked if it is a step-matched variant."""
        return catalog.method_name(self.method, self.schedule)

    def _names_under(self, field: str) -> list[str]:
        """Return what a run or a comparison has for a setting that may be a list, or that it may lack."""
        value = getattr(self, field, None)
        return list(value) if isinstance(value, tuple) else [value] if value else []

    @property
    def kept_data(self) -> list[tuple[KeptData, str]]:
        """Where each of a user's lists, scores and folders is kept, and its name."""
        lists = [(order_lists, order_names.list_digest(order)) for order in self._names_under("order")]
        every = [(sample_lists, self.forget_set.listed), (user_scores, self.scores), *lists]
        every.append((model_folders.kept_folders, model_folders.kept_name(self.model)))
        return [(kept, name) for kept, name in every if name]

    @property
    def user_code(self) -> list[tuple[KeptCode, str]]:
        """Where each piece of a user's own source is kept, and its name."""
        every = [(kept, name) for field, kept in KEPT_CODE.items() for name in self._names_under(field)]
        return [(kept, name) for kept, name in every if is_registered_name(name)]

    def for_sharing(self) -> Self:
        shared = self.configured_method.parameters_to_share(self)
        return self if shared == self.param else self.replace(param=shared)

    @property
    def plan(self) -> list[Epoch]:
        """The epochs of one request: the method's, and then those of any repair."""
        phases = [*self.configured_method.phases(self), *repair_phases(self.repair_epochs, self.repair_lr)]
        return [epoch for phase in phases for epoch in phase.plan(self.epochs)]

    @property
    def points_per_epoch(self) -> int:
        """The evaluations in each epoch: those asked for, unless that is more than a chart can show."""
        return max(1, min(self.eval_points, MAX_POINTS // (self.epochs + self.repair_epochs)))

    @property
    def trains_on_retain(self) -> bool:
        return any(epoch.uses_retain for epoch in self.plan)

    @property
    def uses_retain_samples(self) -> bool:
        """Whether every run needs retain samples other than those on which its accuracy is reported."""
        return self.trains_on_retain or not self.task.has_test_split

    @property
    def trains_on_forget(self) -> bool:
        return any(epoch.uses_forget for epoch in self.plan)

    @property
    def mixes_the_sets(self) -> bool:
        """Whether the forget samples are shuffled among the retain samples, so that a batch has both."""
        return any(within.over == "both" for epoch in self.plan for within in epoch.passes)

    @property
    def ignores_order(self) -> bool:
        """Whether no order can change the method. Step-matched fine-tuning, the control, is run in each."""
        return self.schedule != STEP_MATCHED and not self.trains_on_forget

    @property
    def changes_at_rate_zero(self) -> bool:
        """Whether the weights change by other means than steps at the run's learning rate."""
        return self.repair_lr > 0 or not all(epoch.passes for epoch in self.plan)

    @property
    def original(self) -> OriginalSpec:
        return OriginalSpec(**self.model_dump(include=set(Origin.model_fields)))

    @property
    def retrained(self) -> OriginalSpec:
        """The same recipe, trained without the forget set. The hardest samples take `retrained_without`."""
        without = {
            "without_class": self.forget_class,
            "without_set": self.forget and self.forget_set.merged.text,
            "without_seed": self.forget_set.seed,
        }
        return self.original.model_copy(update=without | {"weights": None, "weights_key": None})

    def retrained_without(self, rows: Sequence[int]) -> OriginalSpec:
        """Return the same recipe, trained without some listed rows."""
        return self.replace(forget=f"@{digest(list(rows))}").retrained

    def shared(self) -> dict[str, Any]:
        return self.model_dump(include=set(Settings.model_fields))

    def epoch_steps(self, sizes: DataSizes) -> list[int]:
        """Return the steps of each epoch. Every request gets all the epochs."""
        return [epoch.steps(self.batch_size, size, sizes.retain) for size in sizes.requests for epoch in self.plan]

    def samples_stepped_on(self, sizes: DataSizes) -> int:
        return sum(epoch.samples(size, sizes.retain) for size in sizes.requests for epoch in self.plan)

    def data_sizes(self, class_sizes: Sequence[int], forget_set: ForgetSet | None = None) -> DataSizes:
        requests = (forget_set or self.forget_set).sizes(class_sizes)
        retain = sum(class_sizes) - sum(requests)
        reported = min(self.sample_sizes.retain_train, retain // 2)
        return DataSizes(requests, retain - reported if self.hold_out_retain else retain)

    def for_export(self, classes: Sequence[str]) -> dict[str, Any]:
        """Return the settings as results give them: the forget set by name, and a class only if it is one."""
        named: dict[str, Any] = {
            "forget": self.forget_set.name(classes),
            "forget_class": None if self.forget else self.forget_class,
        }
        named |= self.configured_method.exported_settings()
        return self.model_dump() | named | {name: list(channels(getattr(self, name))) or None for name in PER_CHANNEL}

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump() | changes)


SCORED_ONLY = [name for name, field in Settings.model_fields.items() if traits_of(field).scored_only]
DEFAULTS = {name: field.default for name, field in Settings.model_fields.items() if not field.is_required()}
