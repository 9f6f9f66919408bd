"""The verdicts on the paper's claims, with the counts behind them."""

from collections.abc import Sequence

import pandas as pd

from explorer.analysis.claims import FAILS, HOLDS, MARGIN, MIN_CASES, UNSURE, Case, Family, Judgement
from explorer.spec import catalog
from explorer.wording.counts import count_with_noun, join_with_and

RULE = (
    f"A case is for a claim if every paired difference exceeds {MARGIN} points the claimed way, and against it if one "
    "does the other way. Ties cannot tell, nor can a seed in which a run diverged, nor a setting where every ordering "
    f"forgets everything or nothing. A verdict needs {MIN_CASES} cases that can. A claim holds if four in five are "
    "for it and fails if most are against; the last four claims fail on a single case against. 'It' is the first two "
    "claims together. The first three claims, and those about proxies and learning rates, also need the sorted "
    "orders to lie outside the spread of single shuffles, since a lucky order wins in every seed."
)


def set_up(row: pd.Series) -> str:
    parts = [catalog.label(field, row[field]) for field in ("dataset", "model", "optimizer")]
    if catalog.model_choice(row.model).batchnorm:
        parts.insert(2, f"BatchNorm {catalog.label('batchnorm', row.batchnorm).lower()}")
    return ", ".join(parts)


def label(family: Family) -> str:
    row, where = family.runs.iloc[0], ", made here" if family.local else ""
    return f"{set_up(row)} ({row.recipe}, {row.precision}, weights {row.base[:6]}{where})"


def _count(judged: Judgement) -> str:
    if not (cases := judged.cases):
        return "no runs vary this"
    seeds_behind = f", {count_with_noun(judged.seeds, 'seed')} each" if judged.seeds else ""
    clauses = {
        f"in {cases.count(True)} of {len(cases)} {judged.unit}{seeds_behind}": True,
        f"{cases.count(False)} against": False in cases,
        f"{cases.count(None)} cannot tell": None in cases,
        f"a verdict needs {MIN_CASES}": len(cases) < MIN_CASES,
        "but within the spread of single shuffles": judged.could_be_luck,
        "settings that differ only in their proxy share their shuffles": judged.shared_shuffles,
        f"at some step, forget accuracy rebounds in {judged.rebounding}": judged.rebounding > 0,
    }
    return "; ".join(clause for clause, applies in clauses.items() if applies)


def _cause(judged: Judgement, weights: Sequence[Judgement] | None, statistics: Sequence[Judgement] | None) -> str:
    if judged.verdict == "cannot tell":
        return "–"
    if weights is None or statistics is None:
        return "The weights: no statistics move"
    alone = [
        {judgement.claim: judgement.verdict for judgement in half}.get(judged.claim) for half in (statistics, weights)
    ]
    if None in alone:
        return "Not split along the run; the statistics move too"
    cause = {
        (True, False): "BatchNorm's statistics",
        (False, True): "The weights",
        (True, True): "Either half",
        (False, False): "Neither half alone shows it",
    }[alone[0] == judged.verdict, alone[1] == judged.verdict]
    return f"{cause} (statistics alone: {alone[0]}; weights alone: {alone[1]})"


def table(
    judgements: Sequence[Judgement], weights: Sequence[Judgement] | None, statistics: Sequence[Judgement] | None
) -> pd.DataFrame:
    """Return the table of verdicts, with the same claims judged on each half of the change."""
    return pd.DataFrame(
        {
            "Claim": judgement.claim,
            "Verdict": judgement.verdict,
            "Cause": _cause(judgement, weights, statistics),
            "Count": _count(judgement),
        }
        for judgement in judgements
    )


def summary(judgements: Sequence[Judgement]) -> str:
    verdicts = [judgement.verdict for judgement in judgements]
    holds, fails, unsure = (verdicts.count(name) for name in (HOLDS, FAILS, UNSURE))
    if holds == len(judgements):
        return f"All {holds} of the paper's claims hold here."
    counts = ((fails, "fail" if fails > 1 else "fails"), (unsure, "cannot be told"))
    rest = [f"{count} {what}" for count, what in counts if count]
    held = "1 holds" if holds == 1 else f"{holds or 'none'} hold"
    return f"Of the paper's {len(judgements)} claims, {join_with_and([held, *rest])}."


def pattern(cases: Sequence[Case], unit: str) -> list[str]:
    """Say for how many values of a setting the paper's pattern holds. The first sentence is the claim."""
    undecided = [f"It is a tie or cannot be told for {cases.count(None)}."] if None in cases else []
    return [
        f"The paper's pattern holds for {cases.count(True)} of {count_with_noun([len(cases)], unit)}.",
        "In that pattern High → Low forgets most, and Low → High retains most.",
        *undecided,
    ]
