"""Choosing the next learning rate to try for a forget accuracy.

Accuracy is a staircase with a cliff, so the search follows a margin instead: P% of the forget set is still recognized
exactly where the P%-th largest margin crosses 0. Let r(η) be the share of that margin that rate η uses up. Ascent feeds
on itself, so r is taken to be aη / (1 − bη), which makes 1/r a straight line in 1/η. The rate wanted is where r = 1.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from explorer.records.runs import Outcome
from explorer.records.searches import Search, Trial

MAX_TRIALS = 14
QUANTILES = 41
STRIDE = 8  # the most that the rate is multiplied or divided by, until the target is bracketed
STEEPNESS = 2.5  # d log r / d log η at the target, until two trials have shown it
NARROWEST = 1e-3  # of a bracket, relative to its rates; a target that is still skipped there is out of reach


def _margin(trial: Trial, target: float) -> float:
    return float(np.interp(target, np.linspace(0, 100, len(trial.margins)), trial.margins))


def _margin_used(trials: Sequence[Trial], target: float) -> list[tuple[float, float]]:
    """Return (η, r) of the trials that ended and lowered the margin, the nearest to r = 1 first."""
    start = _margin(trials[0], target)
    shares = [(t.lr, 1 - _margin(t, target) / start) for t in trials if t.margins and start > 0]
    return sorted(((lr, r) for lr, r in shares if r > 0), key=lambda trial: abs(math.log(trial[1])))


def _extrapolate(used: list[tuple[float, float]], steepness: float) -> tuple[float, float]:
    """Return the rate at r = 1 and the steepness there, from the two best trials or else from the best alone."""
    (lr, r), *others = used
    slope = (1 / r - 1 / others[0][1]) / (1 / lr - 1 / others[0][0]) if others else 0
    inverse = 1 / lr + (1 - 1 / r) / slope if slope > 0 else 0
    if inverse > 0:
        return 1 / inverse, slope * inverse
    return lr * max(1 / STRIDE, 1 + (1 / r - 1) / steepness), steepness


def _hint(guide: Search | None, target: float) -> tuple[float | None, float]:
    """Return the rate and the steepness that another search's trials suggest for a target."""
    used = _margin_used(guide.trials, target) if guide else []
    return _extrapolate(used, STEEPNESS) if used else (None, STEEPNESS)


def _bracket(search: Search) -> tuple[float, float]:
    """Return the highest rate that forgets too little, and above it the lowest that forgets too much."""
    high = min((t.lr for t in search.trials if (t.forget_acc or 0) <= search.target), default=math.inf)
    return max((t.lr for t in search.trials if t.lr < high), default=0), high


def _round_within(rate: float, slack: float) -> float:
    """Round a rate to as few digits as keep it within `slack`, so that it can be read and typed."""
    return next(short for digits in range(3, 18) if abs((short := float(f"{rate:.{digits}g}")) - rate) <= slack)


def _interpolate_accuracy(search: Search, low: float, high: float) -> float | None:
    """Return a rate from the accuracies themselves, the better guide if both ends of the bracket are on the cliff."""
    above, below = (next(t.forget_acc for t in search.trials if t.lr == end) or 0 for end in (low, high))
    if not (low and 0 < below < search.target < above < 100):
        return None
    start, wanted, end = (NormalDist().inv_cdf(share / 100) for share in (above, search.target, below))
    return low * (high / low) ** ((start - wanted) / (start - end))


def _is_converging(search: Search, used: list[tuple[float, float]]) -> bool:
    """Return whether the latest trial came clearly nearer than any before it, so that the line can be trusted."""
    misses = [abs(math.log(r)) for _, r in used] + [math.inf]
    return bool(used) and (not search.made or (used[0][0] == search.trials[-1].lr and misses[0] < 0.7 * misses[1]))


def next_rate(search: Search, guide: Search | None, first: float) -> float:
    hinted, steepness = _hint(guide, search.target)
    (low, high), used = _bracket(search), _margin_used(search.trials, search.target)
    if len(search.trials) == 1:
        return _round_within(hinted or first, math.inf)
    rate = _extrapolate(used, steepness)[0] if used else math.nan
    if high == math.inf:
        least = low * (1.002 if _is_converging(search, used) else 1.2)
        return _round_within(min(max(rate, least), low * STRIDE) if used else low * STRIDE, low / 1000)
    if inside := _interpolate_accuracy(search, low, high):
        rate = inside
    elif not low < rate < high or not _is_converging(search, used):
        # A trial that was dropped part of the way shows how far too strong it was.
        share = next(t.share for t in search.trials if t.lr == high)
        rate = math.sqrt(low * high) if low else high * (0.7 * share if share < 1 else 2 / STRIDE)
    return _round_within(rate, min(rate - low, high - rate) / 4)


def _distance_to_target(trial: Trial, search: Search) -> float:
    """Return the miss in points. Any rate high enough leaves 0%, so that counts only if the last sample just went."""
    if trial.forget_acc is None:
        return math.inf
    beyond = trial.forget_acc == 0 and trial.lr and trial.margins[0] < -1
    return abs(trial.forget_acc - search.target) + (search.tolerance + 1e-6 if beyond else 0)


def conclusion(search: Search) -> tuple[Outcome, float] | None:
    """Return how the search ends and its best rate, or None if it should go on."""
    best = min(search.trials, key=lambda trial: (_distance_to_target(trial, search), trial.lr))
    low, high = _bracket(search)
    if _distance_to_target(best, search) <= search.tolerance:
        return "matched", best.lr
    if high == 0:
        return "past at rate 0", 0
    if search.made < MAX_TRIALS and low < high * (1 - NARROWEST):
        return None
    within = [t.lr for t in search.trials if t.forget_acc == 0 and search.target <= search.tolerance]
    if within:
        return "matched", min(within)
    return ("jumps over" if low > 0.95 * high else "out of reach"), best.lr
