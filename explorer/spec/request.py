"""What a job is asked to do."""

from typing import Literal

from explorer.spec.identity import digest
from explorer.spec.settings import Comparison, Frozen, Percent, RunSpec


class Request(Frozen):
    """`audit` and `weights` are about the first run of their settings. `rate-search` is only read from old stores."""

    kind: Literal["comparison", "scores", "audit", "weights", "rate-search", "theory"] = "comparison"
    settings: Comparison
    target: Percent | None = None  # of a `rate-search`
    pair: tuple[int, int] | None = None  # of a theory check: two samples, by rank from the lowest score

    @property
    def id(self) -> str:
        return digest(self, self.settings.base.id)

    @property
    def run(self) -> RunSpec:
        return self.settings.runs()[0]
