"""The kinds of model and data, as far as pages and options must know them. What needs torch is in `explorer.tasks`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from explorer.pieces.registry import NOTEBOOK

HUGGING_FACE, MICRO_GPT = "hf:", "gpt-micro"


class Words(NamedTuple):
    """How sentences and charts name a task's things."""

    measure: str  # of how well samples are known
    forget_train: str  # that measure where a search reads it
    retain_test: str  # and where damage is reported
    reported: str  # the samples behind that figure
    group: str  # what a label stands for
    groups: str
    items: str  # what a dataset holds
    measure_of: str  # the words before the samples on which the measure is taken
    forgotten: str  # the forget set, if it has no test split of its own
    samples: str  # as a wall shows them

    @property
    def forget(self) -> str:
        return f"forget {self.measure}"

    @property
    def retain(self) -> str:
        return f"retain {self.measure}"


@dataclass(frozen=True, eq=False)
class TaskKind:
    name: str
    words: Words
    usual_dataset: str
    usual_proxy: str
    unused_settings: Mapping[str, object]  # which belong to another task, with the values that they keep
    input_dimensions: int  # an input's cost grows with this power of the recipe's size
    has_classes: bool  # whether a sample is right or wrong. If not, each has a figure of its own
    has_test_split: bool  # if not, damage is measured on retain samples
    relearning: tuple[int, int]  # its steps, and the retain samples in each
    audit_passes: int  # what an audit spends on a model, in evaluations
    usual_training_rate: float  # which stands for that of a model given to the API
    usual_settings: Mapping[str, object] = field(default_factory=dict)
    published_settings: Mapping[str, object] = field(default_factory=dict)  # that its published methods share
    published_forms: Mapping[str, str] = field(default_factory=dict)  # of methods that have another name for it

    @property
    def has_batchnorm(self) -> bool:
        return "batchnorm" not in self.unused_settings

    def chance(self, classes: Any) -> Any:
        """Return the percentage that a model gets by knowing nothing. Takes a column too."""
        return 100 / classes if self.has_classes else 0 * classes

    def tolerance(self, forget_size: int) -> float:
        """Return the points within which a target is matched. An accuracy moves by whole samples."""
        return (max(2.0, 100 / forget_size) if self.has_classes else 1.0) + 1e-9


IMAGES = TaskKind(
    "images",
    Words(
        measure="accuracy",
        forget_train="forget-train accuracy",
        retain_test="retain-test accuracy",
        reported="test images",
        group="class",
        groups="classes",
        items="images",
        measure_of="accuracy on",
        forgotten="samples",
        samples="pictures",
    ),
    usual_dataset="digits",
    usual_proxy="mc-dropout",
    unused_settings={"lora": None},
    input_dimensions=2,
    has_classes=True,
    has_test_split=True,
    relearning=(30, 32),
    audit_passes=3,
    usual_training_rate=3e-3,
)
TEXT = TaskKind(
    "text",
    Words(
        measure="probability",
        forget_train="forget probability",
        retain_test="retain probability",
        reported="retain answers",
        group="subject",
        groups="subjects",
        items="answers",
        measure_of="probability of",
        forgotten="facts",
        samples="answers",
    ),
    usual_dataset="facts",
    usual_proxy="loss",
    unused_settings=dict.fromkeys(("input_size", "mean", "std", "model_output"))
    | {"batchnorm": "frozen", "bn_momentum": 0.1, "shared_pass": True}
    | {"dropout": 0.5, "passes": 30, "ascent_dropout": False},
    input_dimensions=1,
    has_classes=False,
    has_test_split=False,
    relearning=(20, 8),
    audit_passes=20,  # it also writes answers, and scores wrong ones
    usual_training_rate=1e-3,
    usual_settings={"optimizer": "adamw"},
    published_settings={"optimizer": "adamw", "batch_size": 32, "epochs": 10, "lr": 0},
    published_forms={"neggrad+": "graddiff"},
)
TASKS = IMAGES, TEXT


def task_named(name: str) -> TaskKind:
    return next(task for task in TASKS if task.name == name)


def task_of_model(model: str) -> TaskKind:
    return TEXT if model == MICRO_GPT or model.removeprefix(NOTEBOOK).startswith(HUGGING_FACE) else IMAGES


def offered(choices: Mapping[str, Any], task: TaskKind, names: Iterable[str] | None = None) -> list[str]:
    """Return the names of those pieces or entries which suit a task. One that names no tasks suits all."""
    return [name for name in (choices if names is None else names) if task in getattr(choices[name], "tasks", TASKS)]
