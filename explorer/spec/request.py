"""What a job is asked to do."""

from collections.abc import Sequence
from typing import Any, Literal

from explorer.identity import digest, significant_fields
from explorer.pieces.metric import Model
from explorer.spec.comparison import MAX_ORIGINALS, SEARCH_FIELDS, Comparison, RunSpec
from explorer.spec.fields import Digest, Frozen

Kind = Literal["comparison", "scores", "audit", "reference", "weights", "pictures", "theory"]


class Request(Frozen):
    """What a job is asked to do. `audit`, `reference`, `weights` and `pictures` are about their first run."""

    kind: Kind = "comparison"
    settings: Comparison
    pair: tuple[int, int] | None = None  # of a theory check: two samples, by rank from the lowest score
    followed: int | None = None  # of `pictures`: this many samples, if more than usual
    retrained: Digest | None = None  # of an `audit`: the user's own retrained weights
    models: int | None = None  # of an `audit`: attack each example, with this many pairs of reference models
    reference: int | None = None  # of a `reference`: which of those pairs to repeat the run on
    floor: bool = False  # of an `audit`: retrain once more with another seed, to show what luck does
    of: Model = "unlearned"  # of `weights`: which model's

    @property
    def id(self) -> str:
        # Job ids are in people's links, and have always been digests of requests with this key.
        return digest(significant_fields(self) | {"target": None}, self.settings.original.id)

    @property
    def pairs(self) -> Sequence[int]:
        """The pairs of reference models that it needs."""
        return range(self.models or 0) if self.reference is None else [self.reference]

    @property
    def needs_retraining(self) -> bool:
        """Whether our recipe must give it a model without the forget set: to audit against, or to tune towards."""
        audits = (self.kind == "audit" or self.of == "retrained") and not self.retrained
        return (audits or self.settings.tuned) and self.settings.is_trained_by_us

    @property
    def run(self) -> RunSpec:
        return self.settings.runs()[0]


def about_run(kind: Kind, spec: RunSpec, metric: Sequence[str] = (), **details: Any) -> Request:
    return Request(kind=kind, settings=spec.comparison().replace(metric=metric), **details)


def for_each_original(settings: Comparison) -> list[Request]:
    """Return a request for each base seed, since a job has one original model."""
    return [Request(settings=part) for part in settings.per_base_seed()]


def for_each_run(settings: Comparison) -> list[Comparison]:
    """Return a comparison for each single run, which keeps how its rate is found and the metrics that are asked for."""
    kept = settings.model_dump(include={*SEARCH_FIELDS, "metric"})
    return [run.comparison().replace(**kept) for part in settings.per_base_seed() for run in part.runs()]


def merge_originals(requests: Sequence[Request]) -> Comparison:
    """Return the comparison that `for_each_original` split."""
    first, *others = (request.settings for request in requests)
    more = [other.base_seed for other in others if other.replace(base_seed=first.base_seed) == first]
    return first.replace(more_bases=more[: MAX_ORIGINALS - 1])
