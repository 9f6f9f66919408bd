"""Differences between orders, and the luck that they are measured against, in words."""

import math
from collections.abc import Sequence

import pandas as pd

from explorer.analysis.significance import MIN_SEEDS, Difference
from explorer.pieces.task_kinds import Words
from explorer.spec import catalog
from explorer.wording.counts import count_with_noun

INTERVAL = "± is the range that luck gives 19 times in 20"


def margin(difference: Difference) -> str:
    return f" ± {difference.margin:.1f}" if math.isfinite(difference.margin) else ""


def basis(differences: Sequence[Difference]) -> str:
    """Say what intervals rest on, such as '3 shuffles on 2 bases'."""
    if not differences:
        return "–"
    most = max(differences, key=lambda difference: difference.draws)
    draws = [difference.draws for difference in differences if difference.unit == most.unit]
    counted = count_with_noun(draws, most.unit)
    return counted + (f" on {most.bases} original models" if most.bases > 1 else "")


def at_one_rate(difference: Difference, words: Words) -> str:
    """Say how an order's final forget accuracy compares with the shuffles'."""
    side = "below" if difference.mean < 0 else "above"
    ends = f"{catalog.label('order', difference.label)} ends {abs(difference.mean):.1f} points {side} Random"
    if difference.draws < MIN_SEEDS:
        return f"{ends} in {words.forget}, which may be luck."
    judged = "statistically significant" if difference.significant else "no more than luck could do"
    return f"{ends} in {words.forget}: {judged} (±{difference.margin:.1f}, from {basis([difference])})."


def _judgement(difference: Difference) -> str:
    if difference.draws < MIN_SEEDS:
        return f"It takes {MIN_SEEDS} shuffles to tell"
    return "More than luck" if difference.significant else "Within luck"


def pairs(differences: Sequence[Difference], measure: str) -> pd.DataFrame:
    """Return a row for each two orders."""
    return pd.DataFrame(
        {
            "Orders": " against ".join(catalog.label("order", order) for order in (difference.label, difference.other)),
            f"{measure} (points)": f"{difference.mean:+z.1f}{margin(difference)}",
            "Verdict": _judgement(difference),
        }
        for difference in differences
    )
