"""The tour's sentences, each computed from the runs beside it."""

from collections.abc import Sequence

import pandas as pd

from explorer.analysis import series, tour
from explorer.analysis.batchnorm_ablation import NOTICEABLE
from explorer.records import Run
from explorer.spec.orders import HIGH_LOW, LOW_HIGH


def ranking(chosen: Sequence[Run]) -> str:
    """Say where the orders end, and which forgets most, if one does."""
    final, start = tour.ends(chosen), chosen[0].original.forget_test_acc
    listed = ", ".join(f"{label} {value:.0f}%" for label, value in final.items())
    (lowest, least), (_, second), *_ = sorted(final.items(), key=lambda item: item[1])
    seeds = {each.label: [run.final.forget_acc for run in each.runs if run.final] for each in series.group(chosen)}
    apart = max(seeds.pop(lowest)) < min(value for own in seeds.values() for value in own)  # as the bands show
    clear = apart and second - least > NOTICEABLE
    lead = f"**{lowest} forgets most**, in every seed." if clear else "No one ordering clearly forgets most."
    return f"Accuracy on the forgotten class starts at {start:.0f}% and ends at: {listed}. {lead}"


def gap_by_batch(along: pd.DataFrame) -> str:
    """Describe the gap between the sorted orders at a small, a middling and the largest batch size."""
    forget = along.pivot(index="tick", columns="order", values="forget").reindex(along.tick.unique())
    gap = (forget[LOW_HIGH] - forget[HIGH_LOW]).abs()
    shown = [tick for tick in gap.index[:-1] if tick.split()[0] in ("4", "16")] + [gap.index[-1]]
    listed = "; ".join(f"**{gap[tick]:.0f}** at batch size {tick}" for tick in shown)
    return f"The two sorted orders end this many points apart: {listed}."
