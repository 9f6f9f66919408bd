"""Do the paper's claims hold, and the question that it does not ask."""

from dataclasses import replace
from functools import cache, partial

import pandas as pd

from explorer.analysis import claims, experiments, matched_forgetting
from explorer.answers import batchnorm_ablation, outcome
from explorer.answers.record import Answer, Table
from explorer.charts import paths
from explorer.records.library import Library
from explorer.records.trajectories import Point
from explorer.spec.comparison import title
from explorer.wording import claims as wording
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording import results_table
from explorer.wording.batchnorm_ablation import ablation_sentences

_MATCHED = ("cifar10-equal", "cifar10-equal-vit", "digits-equal")


def verdicts(library: Library, family: claims.Family) -> Answer:
    """The first table has the verdicts alone, and the second the counts behind them."""
    judged = claims.judge(family, partial(library.table, Point))
    halves = [
        claims.judge_ablated(family, half, partial(library.table, Point), judged)
        for half in ("weights_only", "statistics_only")
    ]
    runs = library.runs(family.along(None).id.tolist())
    if any(run.weights_only and run.spec.batchnorm == "update" for run in runs):
        details, picture = ablation_sentences(runs)[:1], batchnorm_ablation.what_did_it(library, runs).picture[0]
    else:
        details, picture = [], paths.over_time(outcome.curves(library, runs), "forget_acc")
    reference = ", ".join(
        f"{title(field).lower()} {experiments.tick_label(family.along(None), field, value)}"
        for field, value in family.reference.items()
    )
    notes = [f"Around {reference}.", wording.RULE, *results_table.provenance_notes(runs)]
    counts = wording.table(judged, *halves)
    short = counts[["Claim", "Verdict"]].assign(Cause=counts.Cause.str.partition(" (")[0], Definition=counts.Count)
    tables = [Table(short, "Our verdicts", prose=True), Table(counts, "The paper's claims", notes, prose=True)]
    return Answer(wording.summary(judged), details, [replace(picture, height=250)], tables=tables)


@cache
def at_equal_forgetting(library: Library) -> Table:
    by_set_up: dict[str, matched_forgetting.Verdict] = {}
    for rows in experiments.matched_set_ups(pd.concat(map(library.experiment_table, _MATCHED))):
        drawn, label = matched_forgetting.curves(library.runs_from_table(rows)), wording.set_up(rows.iloc[0])
        levels = [at for at in (50, 10) if (rows.match_forget == at).any()]
        by_set_up |= {f"{label}, at {at}%": matched_forgetting.verdict(drawn, at) for at in levels}
    caption = matched_wording.table_caption(by_set_up)
    notes = [caption, "CIFAR-10 is a lossy JPEG copy, under the quick recipe."]
    cells = matched_wording.table("Set-up", by_set_up)
    return Table(cells, "Each set-up at equal forgetting", notes, prose=True)
