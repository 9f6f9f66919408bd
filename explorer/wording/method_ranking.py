"""Which method is nearest to Retrain, as far as that stands."""

import pandas as pd

from explorer.analysis import method_ranking as ranking
from explorer.analysis.method_ranking import Lead
from explorer.analysis.method_table import MethodTable, Row
from explorer.analysis.significance import MIN_DIFFERENCE, MIN_SEEDS
from explorer.wording.counts import join_with_and
from explorer.wording.method_names import row_names

TITLE = "Methods against each other"


def draws_noun(table: MethodTable) -> str:
    if not ranking.counts_cases(table):
        return "seeds"
    sets = len({case.forget for case in table.cases})
    if sets == 1:
        return "original models"
    return "forget sets" if sets == len(table.cases) else "pairs of an original model and a forget set"


def average_gap(table: MethodTable, row: Row) -> str:
    gap, margin = table.average_gap(row), ranking.gap_margin(table, row)
    return "–" if gap is None else f"{gap:.1f}" + ("" if margin is None else f" ± {margin:.1f}")


def _way_to_settle(table: MethodTable, lead: Lead) -> str:
    if lead.points <= MIN_DIFFERENCE:
        return "too small to matter"
    if lead.points <= lead.floor:
        return f"within the floor, so it takes {MIN_SEEDS} original models or more"
    if lead.draws_needed is None:
        return f"not even {ranking.MAX_NEEDED:,} {draws_noun(table)} would settle it"
    if len(lead.differences) < MIN_SEEDS:
        return f"it takes {MIN_SEEDS} {draws_noun(table)} or more"
    return f"about {lead.draws_needed} {draws_noun(table)} would settle it"


def leads(table: MethodTable, row: Row) -> tuple[list[str], list[str]]:
    """Return the methods that a row is clearly nearer than, and those behind it where that is not settled."""
    names, ranked, settled, open_ones = row_names(table), ranking.ranked(table), [], []
    for other in ranked[ranked.index(row) + 1 :] if row in ranked else ():
        if (lead := ranking.lead(table, row, other)).is_settled:
            settled.append(names[other])
        else:
            open_ones.append(f"{names[other]} (by {lead.points:.1f}: {_way_to_settle(table, lead)})")
    return settled, open_ones


def pairs(table: MethodTable) -> pd.DataFrame:
    """Return a row for each ranked method but the last, against those that follow it."""
    names, rows = row_names(table), []
    for row in ranking.ranked(table)[:-1]:
        settled, open_ones = ("; ".join(others) or "–" for others in leads(table, row))
        rows.append({"Method": names[row], "Clearly nearer than": settled, "Nearer, but not settled": open_ones})
    return pd.DataFrame(rows)


def conclusion(table: MethodTable) -> list[str]:
    """Say which method ends nearest to Retrain, of those whose every run went well, if it beats each of the others."""
    if table.retrain is None:
        return ["There is no Retrain to compare with.", f"The reason: {table.fault}."]
    if not table.shows_forgetting:
        return [
            "This table cannot rank the methods.",
            "Neither Forget nor MIA tells Original from Retrain. Forget a class or hardest:4%, or audit each sample."
            if table.task.has_classes
            else "The original model hardly knows the forget answers better than Retrain does.",
        ]
    if not (ranked := ranking.ranked(table)):
        return ["No method ended well in all of its runs."]
    (first, *others), names = ranked, row_names(table)
    gap = f"an average gap of {average_gap(table, first)} points"
    scale = [f"Doing nothing leaves {average_gap(table, table.original)}."]
    scale += [f"Retraining with another seed leaves {average_gap(table, table.floor)}."] if table.floor else []
    if not others:
        return [f"{names[first]} has {gap} to Retrain.", *scale]
    if not (close := [other for other in others if not ranking.lead(table, first, other).is_settled]):
        return [f"Nearest to Retrain is {names[first]}, with {gap}.", *scale]
    rivals = join_with_and([f"{names[other]} {average_gap(table, other)}" for other in close[:3]])
    way = _way_to_settle(table, ranking.lead(table, first, close[0]))
    return [
        "No one method is clearly nearest to Retrain.",
        f"{names[first]} has {gap}, {rivals}. Its lead over {names[close[0]]} is not settled: {way}.",
        *scale,
    ]
