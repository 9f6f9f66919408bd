"""The answer at equal forgetting: one chart, one sentence, and the equivalent rates."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from explorer.analysis import equal, lookup, series
from explorer.charts import equal as equal_charts
from explorer.jobs import estimate
from explorer.records import Run
from explorer.spec.request import for_each_base
from explorer.spec.settings import Comparison
from explorer.store import library, local
from explorer.ui import board, work
from explorer.wording import ends
from explorer.wording import equal as equal_wording
from explorer.wording.escaping import markdown


def siblings(runs: Sequence[Run], free: list[str]) -> pd.DataFrame:
    """On the first sorted run's base and, where the rate is free, on the bases that repeat it."""
    lead = series.lead(runs)
    table = library.shipped_table() if lead.shipped else library.local_table()
    bases = {run.provenance.base: run for run in (runs if free and series.across_bases(runs) else [lead])}
    leads = (
        lead.model_copy(update={"spec": lead.spec.but(base_seed=run.spec.base_seed), "provenance": run.provenance})
        for run in bases.values()
    )
    return pd.concat([lookup.siblings(table, each, free) for each in leads])


def curves(runs: Sequence[Run]) -> list[equal.Curve]:
    """Of these runs' orders, at every rate that has been run with the settings of the first sorted one."""
    rows, own = siblings(runs, ["lr"]), {run.id: run for run in runs}
    alike = library.of_rows(rows[rows["order"].isin([run.spec.order for run in runs])])
    return equal.curves([own.get(run.id, run) for run in alike])


def show(drawn: Sequence[equal.Curve], level: float) -> None:
    found = equal.verdict(drawn, level)
    misses = ends.missed([run for curve in drawn for run in curve.runs if run.target == level])
    st.info(markdown(" ".join([equal_wording.sentence(found), *equal_wording.equivalent_rates(found), *misses])))
    if drawn:
        board.show("equal", [equal_charts.curves(drawn, level)], drawn[0].runs[0].id)
        st.caption(equal_wording.METHOD)


def offer_more(settings: Comparison) -> None:
    """Matches over the whole range or, where the statistics have put one out of reach, the same with them frozen."""
    target = settings.forget_set.usual_target if settings.match_forget is None else settings.match_forget
    searched = settings.but(match_forget=target, auto_lr=False)
    passed = any(search.outcome == "past at rate 0" for search in local.searches(searched).values())
    if settings.batchnorm == "update" and passed and st.button("Search with BatchNorm frozen", type="primary"):
        work.launch(searched.but(batchnorm="frozen"))
    requests = [each for target in equal.SPREAD for each in for_each_base(searched.but(match_forget=target))]
    if estimate.to_do(requests):
        work.offer(f"Trace the curves: match at {len(equal.SPREAD)} targets", requests)
