"""A run: its settings, where it came from, and where it ended."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from explorer.pieces.metric import HELD_OUT, Figures, metrics_on, run_metrics
from explorer.pieces.phases import Epoch
from explorer.pieces.task_kinds import IMAGES, TASKS, TaskKind, Words
from explorer.records.keyed import Keyed, audit_id
from explorer.records.trajectories import Streamed, TrackedSamples
from explorer.spec.comparison import RunSpec
from explorer.spec.settings import DataSizes

Status = Literal["queued", "running", "done", "diverged", "cancelled", "failed"]
FINAL = ("done", "diverged")
LEAST_KNOWN = 20  # percent of probability that a language model gives to answers which it has learnt
SHIPPED = "s"  # the first letter of a shipped run's id; a local id is hexadecimal


class Evaluation(Figures):
    """A model's metrics, and how it does on each class."""

    test_acc: float
    per_class: list[float | None]  # test accuracy; None for a class with no test image
    predicted: list[int]  # how many of the samples behind `forget` were taken for each class

    def near_chance_notice(self) -> str | None:
        """Return what to tell people if an original is no better than this."""
        if not self.task.has_classes:
            notice = (
                f"The original model gives the answers a probability of {self.retain:.1f}%, so it has next to "
                "nothing to forget. Likely causes: it was not trained on them, or with another prompt."
            )
            return None if self.retain >= LEAST_KNOWN else notice
        chance = 100 / sum(accuracy is not None for accuracy in self.per_class)
        if self.test_acc >= chance + min(10, max(2, chance)):
            return None
        return (
            f"The original model's test accuracy is {self.test_acc:.1f}%, near chance ({chance:.3g}%), so it has next "
            "to nothing to forget. Likely causes: it is fed otherwise than it was trained (input size, mean, std), its "
            "classes are in another order than the dataset's, or its weights are untrained or for other data."
        )


class OriginalEvaluation(Keyed):
    """What an original model does before it forgets a set."""

    evaluation: Evaluation
    predicted: list[int]  # for each forget sample


class Sizes(BaseModel):
    """The number of samples behind each figure."""

    forget_train: int
    retain_train: int
    retain_train_total: int
    forget_test: int
    retain_test: int
    live_forget: int
    live_retain: int


Arithmetic = Literal["strict", "fast"]  # fast allows TF32 convolutions and fused attention


class Provenance(BaseModel):
    data_source: str
    fingerprint: str
    subset: str | None
    weights_source: str
    base: str  # a digest of the original's weights
    backend: Literal["local", "ray"]
    device: str
    engine: int
    versions: str
    arithmetic: Arithmetic = "strict"


Outcome = Literal["matched", "past at rate 0", "jumps over", "out of reach", "tuned"]


class Match(BaseModel):
    """How a run's rate was found. It is no part of the run: the same run can be asked for by its rate."""

    match_forget: float | None  # None for a rate that all orders share, found for Random
    matched: bool
    trials: int
    match_outcome: Outcome
    order_rounds: int | None = None  # of a computed order


class Seeds(NamedTuple):
    """What is random in a run. Runs are paired where it is the same."""

    base_seed: int
    seed: int


class Run(BaseModel):
    id: str
    spec: RunSpec
    status: Status
    classes: list[str]
    sizes: Sizes
    provenance: Provenance
    original: Evaluation
    steps: int = 0
    seconds: float | None = None
    unlearning_seconds: float | None = None  # the method's own, without any evaluation
    measured_epoch_steps: list[int] | None = None  # of a user's method, where the settings cannot tell them
    stopped_by: str | None = None  # the stopping rule that ended it
    drift: float | None = None
    final: Evaluation | None = None
    # These two are a result of their own, an Ablation, and are filled in when a run is read.
    weights_only: Figures | None = None
    statistics_only: Figures | None = None
    sequence: list[int] | None = None  # the size of each request, if there are several
    aim: float | None = None  # for samples but the hardest: the original's accuracy on test images of their classes
    match: Match | None = None  # set when it is read as the answer to a search

    @property
    def shipped(self) -> bool:
        return self.id.startswith(SHIPPED)

    @property
    def words(self) -> Words:
        return self.spec.task.words

    @property
    def tolerance(self) -> float:
        return self.spec.task.tolerance(self.sizes.forget_train)

    @property
    def forget_name(self) -> str:
        return self.spec.forget_set.label(self.classes)

    @property
    def forget_text(self) -> str:
        """The forget set as one would type it."""
        return self.spec.forget_set.name(self.classes)

    @property
    def forget_split(self) -> str:
        """Where forget accuracy is shown from."""
        return "test" if self.sizes.forget_test else "train"

    @property
    def epoch_steps(self) -> list[int]:
        retain = self.sizes.retain_train_total - (self.sizes.retain_train if self.spec.hold_out_retain else 0)
        planned = self.spec.epoch_steps(DataSizes(self.sequence or [self.sizes.forget_train], retain))
        measured = self.measured_epoch_steps or []
        return [*measured, *planned[len(measured) :]]

    @property
    def ablation(self) -> "Ablation":
        return Ablation(run=self.id, weights_only=self.weights_only, statistics_only=self.statistics_only)

    def with_ablation(self, ablation: "Ablation") -> "Run":
        halves = {"weights_only": ablation.weights_only, "statistics_only": ablation.statistics_only}
        return self.model_copy(update=halves)

    def plan_of(self, epoch: int) -> Epoch:
        """Return what the method does in an epoch, which is counted over all requests."""
        plan = self.spec.plan
        return plan[epoch % len(plan)]

    @property
    def seeds(self) -> Seeds:
        return Seeds(self.spec.base_seed, self.spec.seed)

    @property
    def target(self) -> float | None:
        """The forget-train accuracy that its own rate was searched for."""
        return self.match.match_forget if self.match else None

    @property
    def is_tuned(self) -> bool:
        return self.match is not None and self.match.match_outcome == "tuned"

    @property
    def changed_nothing(self) -> bool:
        """Whether it ended with the original's weights and the original's answers."""
        return self.drift == 0 and self.final == self.original

    @property
    def is_one_batch(self) -> bool:
        """Whether each request is a single batch, which has no order."""
        return self.spec.batch_size >= max(self.sequence or [self.sizes.forget_train]) and not self.spec.mixes_the_sets

    @property
    def collapsed(self) -> bool:
        end = self.final.retain if self.final else math.nan
        kept = sum(accuracy is not None for accuracy in self.original.per_class) - len(self.spec.forget_set.classes)
        return bool(collapsed(self.original.retain, end, self.spec.task.chance(kept)))

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "id": self.id,
            "status": self.status,
            **self.spec.for_export(self.classes),
            "forget_class_name": self.forget_text,
            "forget_size": self.sizes.forget_train,
            **{name: getattr(self, name) for name in _OUTCOME},
            "collapsed": self.collapsed,
            "changed_nothing": self.changed_nothing,
            **(self.match.model_dump() if self.match else dict.fromkeys(Match.model_fields)),
            **self.provenance.model_dump(),
            **{f"{name}_n": size for name, size in self.sizes.model_dump().items()},
            **{name: _printed(name, getattr(self, name)) for name in _PARTS},
        }

    def row(self) -> dict[str, Any]:
        """Return the summary as one flat row, with the final accuracies unprefixed and the spec's own values."""
        row = self.summary() | self.spec.model_dump()
        for name, prefix in _PARTS.items():
            part = row.pop(name) or {}
            row |= {prefix + metric: part.get(metric) for metric in _metrics(name, *TASKS)}
        return row

    @staticmethod
    def column(path: str) -> str:
        """Return the key in a row of a nested field such as `sizes.forget_test`."""
        part, _, field = path.rpartition(".")
        return f"{field}_n" if part == "sizes" else _PARTS.get(part, "") + field

    @staticmethod
    def columns_of(*tasks: TaskKind) -> set[str]:
        """Return the keys of a row that hold these tasks' metrics."""
        parts = _PARTS if any(task.has_batchnorm for task in tasks) else ("final", "original")
        return {_PARTS[name] + metric for name in parts for metric in _metrics(name, *tasks)}

    @staticmethod
    def columns() -> list[str]:
        """Return the keys of a row. They keep their places in a CSV file, so any further setting comes last."""
        accuracies = [prefix + metric for name, prefix in _PARTS.items() for metric in _metrics(name, *TASKS)]
        sizes = [f"{name}_n" for name in Sizes.model_fields]
        settings = ["id", "status", *_SETTINGS, "forget_class_name"]
        later = ["collapsed", *Match.model_fields, "forget_size", "changed_nothing"]
        later += [name for name in RunSpec.model_fields if name not in _SETTINGS]
        return [*settings, *_OUTCOME, *accuracies, *Provenance.model_fields, *sizes, *later]


def ids(runs: Iterable[Run]) -> list[str]:
    return [run.id for run in runs]


def collapsed(original: Any, final: Any, chance: Any) -> Any:
    """Return whether the retain set has lost three quarters of its lead over chance. Takes columns too."""
    return (original > chance + 10) & (final - chance < (original - chance) / 4)


_SETTINGS = [
    *("dataset", "revision", "model", "recipe", "base_seed", "weights", "weights_key", "input_size", "mean", "std"),
    *("forget_class", "proxy", "scores", "batch_size", "lr", "epochs", "optimizer", "batchnorm", "bn_momentum"),
    *("dropout", "passes", "ascent_dropout", "precision", "eval_points", "stop_forget", "stop_retain", "rescore"),
    *("clip_norm", "method", "schedule", "retain_weight", "shared_pass", "forget", "forget_seed", "param"),
    *("repair_epochs", "repair_lr", "order", "seed", "found_order"),
]
_OUTCOME = ("steps", "seconds", "unlearning_seconds", "stopped_by", "drift")
_PARTS = {
    "final": "",
    "original": "original_",
    "weights_only": "weights_only_",
    "statistics_only": "statistics_only_",
}


def _metrics(part: str, *tasks: TaskKind) -> list[str]:
    """Return the metrics of a part. Only a classifier has an ablation."""
    metrics = run_metrics(*tasks) if part in ("final", "original") else metrics_on(HELD_OUT, IMAGES)
    return [metric.name for metric in metrics]


def _printed(part: str, figures: Figures | None) -> dict[str, float | None] | None:
    if figures is None:
        return None
    if part in ("final", "original") or figures.on("forget_test") is None:
        return {name: figures.as_dict().get(name) for name in _metrics(part, figures.task)}
    return dict(figures.as_dict())


class Ablation(BaseModel):
    """A finished run's change, tried one half at a time. Both are None for a model without BatchNorm."""

    run: str
    weights_only: Figures | None  # the new weights with the old running statistics
    statistics_only: Figures | None  # the old weights with the new running statistics


Record = Run | Ablation | Streamed | TrackedSamples | Keyed


def renamed(record: Record, names: Mapping[str, str]) -> Record:
    """Return a record with its run under a new id, if `names` has one for it."""
    if isinstance(record, Run | Keyed):
        ids_of_records = {**names, **{audit_id(old): audit_id(new) for old, new in names.items()}}
        return record.model_copy(update={"id": ids_of_records.get(record.id, record.id)})
    name = names.get(record.run, record.run)
    return record.model_copy(update={"run": name}) if isinstance(record, BaseModel) else record._replace(run=name)
