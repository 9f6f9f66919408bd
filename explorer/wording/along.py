"""What runs retain as they pass a forget accuracy, as a table and a verdict."""

import pandas as pd

from explorer.analysis import along
from explorer.analysis.along import Arrivals, Crossing
from explorer.analysis.leads import LEAST_SEEDS, WIDEST_GAP, Lead
from explorer.analysis.trajectories import REBOUND
from explorer.wording.counts import counted, listed, spread
from explorer.wording.equal import why_unpaired


def _cells(title: str, crossings: list[Crossing | None]) -> dict[str, str]:
    reached = [each for each in crossings if each]
    sure = [each.retain for each in reached if each.sure]

    def of(count: int) -> str:
        return f" ({count} of {len(crossings)} seeds)" if count < len(crossings) else ""

    steps = spread([each.step for each in reached], 0) + of(len(reached)) if reached else "not reached"
    retained = spread(sure) + of(len(sure)) if sure else "too fast to tell" if reached else "–"
    return {f"{title}: step": steps, f"{title}: retain": retained}


def table(found: Arrivals) -> pd.DataFrame:
    rows = []
    for label, seeds in found.items():
        most = max((each.rebound for each in seeds.values()), default=0)
        rows.append(
            {"Ordering": label}
            | _cells("First there", [each.first for each in seeds.values()])
            | _cells("Stays there", [each.stays for each in seeds.values()])
            | {"Rebound": f"yes, up to {most:.0f} points" if most >= REBOUND else "no"}
        )
    return pd.DataFrame(rows)


def _ahead(lead: Lead) -> str:
    better, worse = (lead.label, lead.other) if lead.mean > 0 else (lead.other, lead.label)
    return f"{better} retains {abs(lead.mean):.1f} points more than {worse} ({len(lead.gaps)} {lead.unit}s)"


def _finding(found: Arrivals) -> str:
    if not (leads := along.compared(found)):
        there = [[seed for seed, each in seeds.items() if each.first and each.first.sure] for seeds in found.values()]
        return f"Cannot tell: {why_unpaired(there)}."
    if (most := max(len(lead.gaps) for lead in leads)) < LEAST_SEEDS:
        return f"Only {counted([most], leads[0].unit)} can be paired. It takes {LEAST_SEEDS} to call a difference real."
    leads = [lead for lead in leads if len(lead.gaps) >= LEAST_SEEDS]
    if real := [_ahead(lead) for lead in leads if lead.real]:
        return f"On first getting there, {'; '.join(real)}."
    return f"On first getting there, no difference in retain accuracy stands out from the spread over {leads[0].unit}s."


def verdict(found: Arrivals) -> str:
    sentence = _finding(found)
    if hasty := [label for label, seeds in found.items() if any(a.first and not a.first.sure for a in seeds.values())]:
        sentence += (
            f" Left out: runs of {listed(hasty)} that fall over {WIDEST_GAP:g} points between two evaluations there."
        )
    return sentence
