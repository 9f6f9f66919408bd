"""Measuring the equations on a model's own forget samples."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from explorer.engine.samples import Samples
from explorer.engine.setup import Setup
from explorer.records.theory_checks import Gap, PairCheck, Rise, TheoryCheck
from explorer.steps import Steps, Work
from explorer.tasks.images.classifier import as_classifier
from explorer.tasks.images.theory import equations

Row = TypeVar("Row", Gap, Rise)

PAIR_RATES = np.logspace(-8, -1, 22).tolist()
EPOCH_RATES = np.logspace(-8, -3, 11).tolist()
RETAIN_SAMPLES, RETAIN_POINTS = 256, 12
# The work of each check, in rows.
PAIR_COST, APPENDIX_COST = len(PAIR_RATES), len(EPOCH_RATES) + RETAIN_POINTS


def _finite_rows(rows: Iterable[Row]) -> Steps[list[Row]]:
    """Compute the rows with a pause after each, and keep those whose figures are all finite."""
    kept = []
    for row in rows:
        if np.isfinite(list(row.model_dump().values())).all():
            kept.append(row)
        yield Work(1)
    return kept


def check_pair(setup: Setup, pair: Samples) -> Steps[PairCheck]:
    """Measure equations 9 and 10 on two samples."""
    landscape = equations.Landscape(as_classifier(setup.original.model))
    first, second = map(landscape.loss, pair.batches(1))
    return PairCheck(
        samples=pair.ids.tolist(),
        parameters=len(landscape.origin),
        pair=(yield from _finite_rows(equations.order_gaps([first, second], landscape.origin, PAIR_RATES))),
        bound=equations.bound(first, second, landscape.origin),
        provenance=setup.provenance,
    )


def check_appendix(
    setup: Setup, pair: PairCheck, low_high: list[Samples], eta: float, entropy: np.ndarray, norms: np.ndarray
) -> Steps[TheoryCheck]:
    """Measure equations 11 and 12. High → Low is the same batches backwards, so the first-order terms cancel."""
    landscape = equations.Landscape(as_classifier(setup.original.model))
    origin, high_low = landscape.origin, [landscape.loss(batch) for batch in reversed(low_high)]
    retain, moves = setup.splits.retain_sample.stratified(RETAIN_SAMPLES), equations.path(high_low, origin, eta)
    return TheoryCheck(
        **dict(pair),
        steps=len(high_low),
        retain_size=len(retain),
        epoch=(yield from _finite_rows(equations.order_gaps(high_low, origin, EPOCH_RATES))),
        retain=(yield from _finite_rows(equations.retain_rise(landscape.loss(retain), origin, moves, RETAIN_POINTS))),
        entropy=entropy.tolist(),
        grad_norm=norms.tolist(),
    )
