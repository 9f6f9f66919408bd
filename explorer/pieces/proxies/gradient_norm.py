"""The gradient norm proxy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.pieces.proxy import PROXIES, Proxy, Scored, Scorer

if TYPE_CHECKING:
    from explorer.engine.models.adapter import ModelAdapter
    from explorer.engine.samples import Samples
    from explorer.spec.settings import Settings


def make_scorer(model: ModelAdapter, forget: Samples, _settings: Settings) -> Scorer:
    norms_of = model.gradient_norms(checked_on=forget[:3])
    return lambda batch: Scored(norms_of(batch))


_HELP = "The length of the sample's own gradient, over all parameters."
PROXIES.add(Proxy("grad-norm", "Gradient norm", _HELP, make_scorer, position=3, cost=6, needs_gradients=True))
