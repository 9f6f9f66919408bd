"""What runs retain as they pass a forget accuracy, as a table and a verdict."""

import pandas as pd

from explorer.analysis import threshold_crossings
from explorer.analysis.significance import MAX_INTERPOLATION_GAP, MIN_SEEDS, Difference
from explorer.analysis.threshold_crossings import Crossing, CrossingsBySeries
from explorer.analysis.trajectories import REBOUND
from explorer.wording import significance
from explorer.wording.counts import join_with_and, mean_and_std
from explorer.wording.matched_forgetting import why_unpaired


def _cells(title: str, crossings: list[Crossing | None]) -> dict[str, str]:
    reached = [crossing for crossing in crossings if crossing]
    reliable = [crossing.retain for crossing in reached if crossing.reliable]

    def of(count: int) -> str:
        return f" ({count} of {len(crossings)} seeds)" if count < len(crossings) else ""

    steps = mean_and_std([crossing.step for crossing in reached], 0) + of(len(reached)) if reached else "not reached"
    retained = mean_and_std(reliable) + of(len(reliable)) if reliable else "too fast to tell" if reached else "–"
    return {f"{title}: step": steps, f"{title}: retain": retained}


def table(by_series: CrossingsBySeries) -> pd.DataFrame:
    rows = []
    for label, series in by_series.items():
        seeds = series.seeds
        most = max((crossings.rebound for crossings in seeds.values()), default=0)
        rows.append(
            {"Ordering": label}
            | _cells("First there", [crossings.first for crossings in seeds.values()])
            | _cells("Stays there", [crossings.stays for crossings in seeds.values()])
            | {"Rebound": f"yes, up to {most:.0f} points" if most >= REBOUND else "no"}
        )
    return pd.DataFrame(rows)


def _ahead(difference: Difference) -> str:
    pair = difference.label, difference.other
    better, worse = pair if difference.mean > 0 else pair[::-1]
    count = significance.basis([difference])
    return f"{better} retains {abs(difference.mean):.1f} points more than {worse} ({count})"


def _finding(by_series: CrossingsBySeries) -> str:
    if not (differences := threshold_crossings.pairwise_differences(by_series)):
        return f"Cannot tell: {why_unpaired([series.retained.values for series in by_series.values()])}."
    if max(difference.draws for difference in differences) < MIN_SEEDS:
        return f"With {significance.basis(differences)}, a difference cannot be told from luck. That takes {MIN_SEEDS}."
    if significant := [_ahead(difference) for difference in differences if difference.significant]:
        return f"On first getting there, {'; '.join(significant)}."
    return "On first getting there, no difference in what is retained stands out from luck."


def verdict(by_series: CrossingsBySeries) -> str:
    sentence = _finding(by_series)
    firsts = {label: [crossings.first for crossings in own.seeds.values()] for label, own in by_series.items()}
    if hasty := [label for label, own in firsts.items() if any(first and not first.reliable for first in own)]:
        sentence += (
            f" Left out: runs of {join_with_and(hasty)} that fall over {MAX_INTERPOLATION_GAP:g} points between two "
            "evaluations there."
        )

    return sentence
