"""What an audit has found. Its keys are a stored format, and what `audit --json` prints."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from explorer.pieces.metric import MODELS, ON_REQUEST, Figures, Metric, Model, metrics_of
from explorer.pieces.registry import is_users_name
from explorer.records.keyed import Keyed, stored_as
from explorer.records.runs import Sizes

TableRow = dict[str, float | None]  # by the keys of the metrics' columns, and the names of further metrics
_BY_NAME = ("metrics", "metrics_original", "metrics_retrained")  # the parts that hold metrics without a key


def _keys(path: str) -> list[str]:
    """Split a path at its dots. Those in the name of a user's metric belong to that."""
    return path.split(".", 1 if path.partition(".")[0] in _BY_NAME else -1)


class Cka(BaseModel):
    """Linear CKA of one block's outputs in two models. None where they do not vary."""

    forget: float | None
    retain: float | None


class Similarity(BaseModel):
    original: Cka  # the unlearned model against the original
    retrained: Cka | None  # and against the retrained one
    between: Cka | None  # those two against each other


class Repeat(BaseModel):
    """A run that was done again because its weights had been dropped, against the stored one."""

    exact: bool  # every step's drift and all four accuracies are the same
    gap: float  # the largest difference in an accuracy, in points


class RetrainedMargins(Keyed):
    """Each forget sample's margin in one of the retrained reference models."""

    margins: list[float]


class ReferenceMargins(Keyed):
    """Each forget sample's margin in a reference original, in that model after unlearning, and in a retrained one."""

    original: list[float]
    retrained: list[float]
    unlearned: list[float] | None = None  # None if unlearning diverged
    collapsed: bool = False


class Fits(BaseModel):
    """A Gaussian for each sample's margin over a group of models."""

    mean: list[float]
    deviation: list[float]


class SampleExposure(BaseModel):
    rows: list[int]  # of the training split, ascending
    auc: list[float]  # of the attack on each sample alone
    margins: list[float]  # in the run's own model
    unlearned: Fits
    retrained: Fits


class FirstAgainstLast(BaseModel):
    """The per-example attack on the half of the samples that a run visited first, and on the other half."""

    first_auc: float
    first_original_auc: float
    last_auc: float
    last_original_auc: float
    difference: float  # by how much more unlearning lowered the first half's AUC than the last half's
    interval: tuple[float, float]


class PerExample(BaseModel):
    """How well unlearned models can be told from retrained ones, sample by sample. Rates are fractions."""

    auc: float
    tpr_at_1pct: float
    original_auc: float  # without unlearning
    original_tpr_at_1pct: float
    floor_auc: float  # of retrained models against retrained ones
    intervals: dict[str, tuple[float, float]]  # at 95%, of each of those five
    models: int  # of each kind, behind the figures
    diverged: int  # further pairs that were left out
    collapsed: int  # of the unlearned models, which count all the same
    forget_acc: float  # the unlearned models' mean, in percent
    halves: FirstAgainstLast | None
    samples: SampleExposure

    @property
    def trained(self) -> int:
        return self.models + self.diverged


class Audit(Keyed):
    """Beside these fields, it has each metric's values at that metric's `path`."""

    model_config = stored_as(retrained_projection="retrained_places") | ConfigDict(extra="allow")

    original: Figures
    unlearned: Figures
    retrained: Figures | None = None
    sizes: Sizes
    weights_only: Figures | None = None
    statistics_only: Figures | None = None
    gaps: Figures | None = None
    base: str | None = None  # the digest of the original weights; a shipped audit may have none
    repeat: Repeat | None = None
    cka: dict[str, Similarity] | None = None  # by block, first to last
    # What the table of methods says of each model. Its retain samples are the same for all, and none is tuned on.
    table_rows: dict[Model, TableRow | None] | None = None
    floor: TableRow | None = None  # the same of a model that was retrained with another seed
    retraining_seconds: float | None = None
    retrained_weights: str | None = None  # the digest of the user's own, if the retrained model is theirs
    reference_fault: str | None = None  # why no model was retrained, where that is not plain from the run
    retrained_projection: list[list[float]] | None = None  # on the map
    retrained_answers: list[str] = []  # what a retrained language model writes for the tracked questions
    per_example: PerExample | None = None

    @classmethod
    def from_paths(cls, values: Mapping[str, Any]) -> Self:
        """Nest values by their dotted paths. A top-level part without any figure is None as a whole."""
        nested: dict[str, Any] = {}
        for path, value in ({"table_rows.retrained": None} | dict(values)).items():
            *parents, name = _keys(path)
            reduce(lambda part, key: part.setdefault(key, {}), parents, nested)[name] = value
        parts = {name: part for name, part in nested.items() if isinstance(part, dict)}
        empty = [name for name, part in parts.items() if part and all(value is None for value in part.values())]
        return cls.model_validate(nested | dict.fromkeys(name for name in empty if name not in _BY_NAME))

    @model_validator(mode="after")
    def _has_readable_values(self) -> Self:
        for metric, model in product(self.measured, MODELS):
            try:
                metric.text(self.value(metric, model))
            except (TypeError, ValueError, KeyError) as error:
                raise ValueError(f"{metric.path(model)} is no value of {metric.label}") from error
        return self

    @property
    def further(self) -> list[Metric]:
        """The metrics that it has because they were asked for."""
        names = self.read("metrics") or ()
        return [
            ON_REQUEST[name] for name in names if isinstance(name, str) and (name in ON_REQUEST or is_users_name(name))
        ]

    @property
    def measured(self) -> list[Metric]:
        return [*metrics_of(self.original.task), *self.further]

    def table_row(self, model: Model) -> TableRow | None:
        row = self.table_rows and self.table_rows[model]
        return row | {metric.name: self.value(metric, model) for metric in self.further} if row else None

    def keeping(self, earlier: "Audit | None") -> Self:
        """Return this audit with what only an earlier one has measured of the same models."""
        if earlier is None or earlier.base != self.base:
            return self
        kept: dict[str, Any] = {"per_example": earlier.per_example}
        if earlier.retrained_weights == self.retrained_weights:
            replaced = {metric.label for metric in self.further}
            names = [metric.name for metric in earlier.further if metric.label not in replaced]
            for part in _BY_NAME if names else ():
                kept[part] = {name: earlier.read(f"{part}.{name}") for name in names} | (self.read(part) or {})
            kept["floor"] = (earlier.floor or {}) | (self.floor or {}) or None
        return self.model_copy(update=kept)

    def read(self, path: str, missing: object = None) -> Any:
        part: Any = self
        for key in _keys(path):
            if part is not None and (part := dict(part).get(key, missing)) is missing:
                break
        return part

    def value(self, metric: Metric, model: Model) -> Any:
        return self.read(metric.path(model))

    def number(self, metric: Metric, model: Model) -> float | None:
        return None if (value := self.value(metric, model)) is None else metric.number(value)

    @property
    def attack(self) -> str:
        """What MIA efficacy comes from: SalUn's attack on the confidence, or in older audits one on the loss."""
        return self.read("mia.attack") or ("loss" if self.original.task.has_classes else "confidence")

    def covers(
        self, retrained_weights: str | None, models: int | None = None, further: Sequence[str] = (), floor: bool = False
    ) -> bool:
        """Return whether this audit has every metric, against these weights and with this many reference models."""
        has_floor = self.retrained is None or (self.floor is not None and {*further} <= self.floor.keys())
        if not {*further} <= {metric.name for metric in self.further} or (floor and not has_floor):
            return False
        has_metrics = all(self.read(metric.path("unlearned"), ...) is not ... for metric in self.measured)
        is_against = retrained_weights in (None, self.retrained_weights)
        tried = self.per_example and self.per_example.trained
        return has_metrics and self.attack == "confidence" and is_against and models in (None, tried)

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints. It has a key for every metric, and no list for each sample."""
        for_each_sample: Any = {"retrained_projection": True, "retrained_answers": True, "per_example": {"samples"}}
        printed = self.model_dump(exclude=for_each_sample)
        keys = [metric.path(model).partition(".")[0] for metric in self.measured for model in MODELS]
        names = {metric.name: metric.printed_name for metric in self.further}
        for part in (*_BY_NAME, "floor"):
            printed[part] = {names.get(name, name): value for name, value in (printed.get(part) or {}).items()}
        attack = {"mia": printed["mia"] | {"attack": self.attack}} if "mia" in printed else {}
        return printed | {key: printed.get(key) for key in keys} | attack
