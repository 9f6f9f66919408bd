"""From the costs of visiting samples at each other's places to a better order, within a region that can be trusted.

The costs are first-order, and ascent is far from linear. Left free, the assignment moves the few samples with the
largest gradients a long way, for gains that never come. So every move is charged, and none may promise too much.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from explorer.steps import Steps, Work
from explorer.tasks.images.order_search.visit_costs import VisitCosts

LARGEST_MOVE = 0.25  # the share of the aim that one move may promise or cost
CHARGES = -3.0, 4.0  # the powers of ten between which the weight of the charge is looked for
BISECTIONS = 7


def _relative(values: np.ndarray) -> np.ndarray:
    return values / (values.mean() or 1)


def reassign(estimate: VisitCosts, places: np.ndarray, aim: float) -> Steps[np.ndarray]:
    """Return the samples' new places: the least disturbance that is predicted to lower the objective by `aim`.

    If none gets that far, it is the one that gets furthest.
    """
    changes = estimate.costs - np.diag(estimate.costs)[:, None]
    pulls_now, distances = np.diag(estimate.pulls)[:, None], (places - places[:, None]) / (np.ptp(places) or 1)
    # A move disturbs the weights by pulling harder or softer, and by pulling at another time.
    disturbance = (estimate.pulls - pulls_now) ** 2 + (distances * (estimate.pulls + pulls_now) / 2) ** 2
    charges = np.abs(changes).mean() * (_relative(disturbance) + _relative(changes**2) + 0.01 * _relative(distances**2))
    allowed_changes = np.where(np.abs(changes) <= LARGEST_MOVE * aim, changes, np.inf)

    (low, high), chosen = CHARGES, None
    for _ in range(BISECTIONS):
        exponent = (low + high) / 2
        rows, columns = linear_sum_assignment(allowed_changes + 10**exponent * charges)
        if -changes[rows, columns].sum() >= aim:
            low, chosen = exponent, columns
        else:
            high = exponent
        yield Work(0)
    new_places = places[columns if chosen is None else chosen]
    if (new_places == places).all() and np.isinf(allowed_changes).any():  # among few samples, every move is large
        return (yield from reassign(estimate, places, 2 * aim))
    return new_places
