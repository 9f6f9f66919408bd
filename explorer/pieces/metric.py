"""What a metric is, and the record that holds the values of some."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict

from explorer.pieces.registry import Registry, is_users_name, registering, short_name
from explorer.pieces.task_kinds import IMAGES, TASKS, TaskKind

Split = Literal["forget_train", "retain_train", "forget_test", "retain_test"]
SPLITS: tuple[Split, ...] = get_args(Split)
HELD_OUT: tuple[Split, ...] = "forget_test", "retain_test", "forget_train"  # forgotten samples stand for themselves
Model = Literal["original", "unlearned", "retrained"]
MODELS: tuple[Model, ...] = get_args(Model)


class Column(NamedTuple):
    """A metric's place in the table of methods."""

    key: str  # in a CSV file
    heading: str
    measures: Literal["forgetting", "damage"] | None = None  # if it counts towards the average gap
    read: Callable[[Any], float] = float  # from the metric's value


@dataclass(frozen=True)
class Metric:
    """One that `needs` nothing gets a `PredictionsBySplit` at the end of every run. An audit measures the others.

    Those get an `Examined` model, and may be generators that yield `Work`. A value is None where it does not apply.
    """

    measure: Callable[[Any], Any]
    help: str
    name: str
    label: str
    unit: str = "%"
    best: Literal["lower", "higher", "retrained"] = "retrained"
    needs: tuple[Literal["model", "original", "retrained"], ...] = ()
    position: int = 100  # in lists
    tasks: tuple[TaskKind, ...] = TASKS  # that it suits
    column: Column | None = None
    split: Split | None = None  # if it is the task's own measure of how well that split is known
    recovers: str = ""  # if it tries to bring the forget set back: the words before its figure in a sentence
    is_informative: Callable[[Any], bool] = lambda audit: True
    # The rest is for the metrics whose place in `audit --json` is documented, or whose value has several parts.
    key: str | None = None  # with {model}, or with {suffix}, which is empty for the unlearned model
    facts: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)  # further keys, from that model
    parts: Callable[[], Sequence[str]] = tuple
    number: Callable[[Any], float] = float  # the main part
    describe: Callable[[Any], str | None] | None = None  # writes a value, or None, for a table
    is_in: Callable[[Any], bool] = lambda audit: True

    @property
    def digits(self) -> int:
        return 1 if self.unit in ("%", "points") else 3

    @property
    def printed_name(self) -> str:
        """Its key in JSON and CSV files. A user's goes without its file and digest."""
        return self.label if is_users_name(self.name) else self.name

    def path(self, model: Model) -> str:
        """Return where an audit has its value for a model."""
        key = self.key or ("metrics{suffix}." if self.needs else "{model}.") + self.name
        return key.format(model=model, suffix="" if model == "unlearned" else f"_{model}")

    def text(self, value: Any, retrained: Any = None) -> str | None:
        """Write a value, with its gap to the retrained model's where that is the one to reach."""
        if self.describe or value is None:
            return self.describe(value) if self.describe else None
        digits, has_gap = self.digits, self.best == "retrained" and retrained is not None
        return f"{value:.{digits}f}" + (f" ({value - retrained:+.{digits}f})" if has_gap else "")


def _users_metric(name: str) -> Metric:
    """Describe a user's metric by its name. Its function is not loaded here."""
    return Metric(lambda _: None, "A metric of your own.", name, short_name(name), "", needs=("model",))


METRICS, ON_REQUEST = Registry(_users_metric), Registry(_users_metric)  # the second are measured if `--metric` asks
register_metric, register_on_request = registering(METRICS, Metric), registering(ON_REQUEST, Metric)


def metrics_of(task: TaskKind) -> list[Metric]:
    return [metric for metric in METRICS.values() if task in metric.tasks]


def run_metrics(*tasks: TaskKind) -> list[Metric]:
    return [metric for metric in METRICS.values() if not metric.needs and {*tasks} & {*metric.tasks}]


def metrics_on(splits: Sequence[Split], *tasks: TaskKind) -> list[Metric]:
    """Return the tasks' own measures of how well some splits are known. A task may lack a split."""
    return [metric for split in splits for metric in run_metrics(*tasks) if metric.split == split]


def metric_on(split: Split, task: TaskKind) -> Metric:
    return metrics_on([split], task)[0]


def table_metrics(task: TaskKind) -> dict[Column, Metric]:
    """Return the columns of a table of methods."""
    return {metric.column: metric for metric in metrics_of(task) if metric.column}


class Figures(BaseModel):
    """The values of metrics, by their names. The properties read the task's own measure, whatever it is called."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None]

    @property
    def task(self) -> TaskKind:
        """The task whose own measure this has."""
        own = (METRICS[name] for name in self.as_dict() if name in METRICS and METRICS[name].split)
        return next((metric.tasks[0] for metric in own), IMAGES)

    def on(self, split: Split) -> float | None:
        values = self.__pydantic_extra__.items()
        own = (value for name, value in values if name in METRICS and METRICS[name].split == split)
        return next((value for value in own if value is not None), None)

    @property
    def forget(self) -> float:
        """On the test samples of forgotten classes or, where samples are forgotten, on those."""
        return self.forget_train if (on_test := self.on("forget_test")) is None else on_test

    @property
    def forget_train(self) -> float:
        return self.on("forget_train") or 0.0

    @property
    def retain(self) -> float:
        return self.on("retain_test") or 0.0

    def as_dict(self) -> dict[str, float]:
        return {name: value for name, value in self.__pydantic_extra__.items() if value is not None}

    def plain(self) -> "Figures":
        return Figures.model_validate(self.__pydantic_extra__)

    def held_out(self) -> "Figures":
        splits = HELD_OUT if self.on("forget_test") is None else HELD_OUT[:2]
        return Figures.model_validate(
            {metric.name: self.on(metric.split) for metric in metrics_on(splits, self.task) if metric.split}
        )
