"""The bodies of reports: what an audit, a search, a theory check or a base gave. Their keys are a stored format."""

import math
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

from explorer.records.keyed import Keyed, stored_as
from explorer.records.runs import Accuracies, Sizes

T = TypeVar("T")
Model = Literal["original", "unlearned", "retrained"]


class ByModel(BaseModel, Generic[T]):
    original: T
    unlearned: T
    retrained: T | None  # None in an audit without a retrained model

    def for_model(self, model: Model) -> T | None:
        return getattr(self, model)


class Auc(BaseModel):
    """How well a membership attack does, with its 95% interval."""

    auc: float
    low: float
    high: float


class TableRow(BaseModel):
    """What the table of methods says of one model, in percent.

    Its retain samples are the same for every method, and none is tuned on.
    """

    forget_acc: float  # on the forget set
    retain_acc: float  # on retain training samples
    test_acc: float  # on the test images of the classes that stay
    mia_efficacy: float
    recalibrated_acc: float | None  # on the forget set; None for a model without BatchNorm
    relearned_acc: float  # after few-shot relearning


# Pickle can find a generic model only if its type was filled in at the top level of a module.
Figures = ByModel[float]
Aucs = ByModel[Auc | None]
TableRows = ByModel[TableRow]


class Attacks(BaseModel):
    auc: Aucs
    auc_informative: bool
    non_members: Figures
    non_members_informative: bool
    # What `non_members` and the rows' `mia_efficacy` come from: SalUn's attack, or in older audits one on the loss.
    attack: Literal["confidence", "loss"] = "loss"


class Probe(Figures):
    excess: float | None


class Relearning(BaseModel):
    """Forget accuracy after a short fine-tune."""

    retain_only: Figures
    few_shot: Figures  # with a few forget samples among the retain ones
    samples: int  # those few
    steps: int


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


class Audit(Keyed, ByModel[Accuracies]):
    """The object that `audit --json` prints."""

    model_config = stored_as(retrained_projection="retrained_places")

    sizes: Sizes
    weights_only: Accuracies | None
    statistics_only: Accuracies | None
    recalibrated: Accuracies | None
    recalibrated_original: Accuracies | None
    recalibrated_retrained: Accuracies | None
    gaps: Accuracies | None
    tug_of_war: Figures | None
    mia: Attacks
    probe: Probe | None  # None where samples are forgotten: their classes are meant to stay
    base: str | None = None  # the digest of the original weights; a shipped audit has none
    repeat: Repeat | None = None
    # An audit of format 1 has none of these.
    average_gap: Figures | None = None
    relearn: Relearning | None = None
    cka: dict[str, Similarity] | None = None  # by block, first to last
    table_rows: TableRows | None = None
    retraining_seconds: float | None = None
    retrained_weights: str | None = None  # the digest of the user's own, if the retrained model is theirs
    reference_fault: str | None = None  # why no model was retrained, where that is not plain from the run
    retrained_projection: list[list[float]] | None = None  # on the map; `--json` leaves them out
    per_example: PerExample | None = None  # `--json` leaves out its `samples`

    def covers(self, retrained_weights: str | None, models: int | None = None) -> bool:
        """Return whether this audit has every test, against these weights and with this many reference models."""
        tried = self.per_example and self.per_example.trained
        return (
            self.mia.attack == "confidence"
            and retrained_weights in (None, self.retrained_weights)
            and models in (None, tried)
        )

    def recalibration(self, model: Model) -> Accuracies | None:
        return self.recalibrated if model == "unlearned" else getattr(self, f"recalibrated_{model}")


def are_distinct(one: float, other: float, samples: int) -> bool:
    """Return whether two percentages of so many samples differ by half a point, and by more than sampling at 95%."""
    pooled = (one + other) / 2
    return abs(one - other) > max(0.5, 1.96 * math.sqrt(2 * pooled * (100 - pooled) / samples))
