"""The tour's sentences, each computed from the runs beside it."""

from collections.abc import Sequence
from statistics import mean

import pandas as pd

from explorer.analysis import one_rate, significance, tour
from explorer.analysis.batchnorm_ablation import NOTICEABLE
from explorer.pieces.order import HIGH_LOW, LOW_HIGH, RANDOM
from explorer.records.runs import Run
from explorer.records.tables import runs_table
from explorer.spec import catalog


def ranking(chosen: Sequence[Run]) -> list[str]:
    """Say which order forgets most, if one does, and then where they end."""
    final, start = tour.ends(chosen), chosen[0].original.forget
    listed = ", ".join(f"{label} {value:.0f}%" for label, value in final.items())
    by_order = one_rate.samples(runs_table(chosen))
    lowest, *others = sorted(by_order.values(), key=lambda sample: mean(sample.values.values()))
    name = catalog.label("order", lowest.order)
    differences = [significance.compare(lowest, other, by_order.get(RANDOM)) for other in others]
    if all(difference and difference.significant for difference in differences):
        lead = f"{name} forgets most, by more than luck would give."
    elif all(difference and -difference.mean > NOTICEABLE for difference in differences):
        lead = f"{name} ends lowest, but with so few shuffles that could be luck."
    else:
        lead = "No one order clearly forgets most."
    return [lead, f"Accuracy on the forgotten class starts at {start:.0f}% and ends at: {listed}."]


def gap_by_batch(along: pd.DataFrame) -> list[str]:
    """Describe the gap between the sorted orders at a small, a middling and the largest batch size."""
    forget = along.pivot(index="tick", columns="order", values="forget").reindex(along.tick.unique())
    gap = (forget[LOW_HIGH] - forget[HIGH_LOW]).abs()
    small, middling = (tick for tick in gap.index if tick.split()[0] in ("4", "16"))
    return [
        f"The sorted orders end {gap[small]:.0f} points apart at batch size 4, and {gap[middling]:.0f} at 16.",
        f"With the whole forget set in one batch, which has no order, the gap is {gap.iloc[-1]:.0f}.",
    ]


def retained_at_target(shown: Sequence[Run], every: Sequence[Run]) -> list[str]:
    """Say which of some matched runs retain least and most, and what all the shuffles do."""
    ends = {catalog.label("order", run.spec.order): run.final.retain for run in shown if run.final}
    least, *_, most = sorted(ends, key=ends.__getitem__)
    shuffles = [run.final.retain for run in every if run.final and run.spec.order == RANDOM]
    return [
        f"At {shown[0].target:g}% {shown[0].words.forget}, {least} retains {ends[least]:.0f}% and {most} "
        f"{ends[most]:.0f}%.",
        f"Luck alone does much: {len(shuffles)} shuffles retain from {min(shuffles):.0f}% to {max(shuffles):.0f}%.",
    ]
