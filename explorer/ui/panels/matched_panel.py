"""The answer at equal forgetting: one chart, one sentence, and the equivalent rates."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from explorer.analysis import lookup, matched_forgetting, series
from explorer.charts import matched_forgetting as matched_charts
from explorer.jobs import estimate
from explorer.records import Run
from explorer.spec.request import for_each_base
from explorer.spec.settings import Comparison
from explorer.store import base_digests, comparisons, library
from explorer.ui import chart_grid, job_controls
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording import results_table
from explorer.wording.escaping import markdown


def siblings(runs: Sequence[Run], free: list[str]) -> pd.DataFrame:
    """Return the rows of runs like these: on the first sorted run's base and, if the rate is free, on its repeats."""
    typical = series.representative(runs)
    table = library.shipped_table() if typical.shipped else library.local_table()
    bases = {run.provenance.base: run for run in (runs if free and series.across_bases(runs) else [typical])}
    leads = (
        typical.model_copy(
            update={"spec": typical.spec.replace(base_seed=run.spec.base_seed), "provenance": run.provenance}
        )
        for run in bases.values()
    )
    return pd.concat([lookup.siblings(table, each, free) for each in leads])


def curves(runs: Sequence[Run]) -> list[matched_forgetting.Curve]:
    """Return the curves of these runs' orders, at every rate that has been run with the settings of the first sorted
    one.
    """
    rows, own = siblings(runs, ["lr"]), {run.id: run for run in runs}
    alike = library.runs_from_table(rows[rows["order"].isin([run.spec.order for run in runs])])
    return matched_forgetting.curves([own.get(run.id, run) for run in alike])


def show(drawn: Sequence[matched_forgetting.Curve], level: float) -> None:
    found = matched_forgetting.verdict(drawn, level)
    misses = results_table.unmatched_notes([run for curve in drawn for run in curve.runs if run.target == level])
    st.info(markdown(" ".join([matched_wording.sentence(found), *matched_wording.equivalent_rates(found), *misses])))
    if drawn:
        chart_grid.show("equal", [matched_charts.curves(drawn, level)], drawn[0].runs[0].id)
        st.caption(matched_wording.METHOD)


def offer_more(settings: Comparison) -> None:
    """Offer matches over the whole range or, if updating statistics put one out of reach, frozen BatchNorm."""
    target = settings.forget_set.default_target if settings.match_forget is None else settings.match_forget
    searched = settings.replace(match_forget=target, auto_lr=False)
    known = comparisons.searches(searched, base_digests.current(searched.base))
    passed = any(search.outcome == "past at rate 0" for search in known.values())
    if settings.batchnorm == "update" and passed and st.button("Search with BatchNorm frozen", type="primary"):
        job_controls.launch(searched.replace(batchnorm="frozen"))
    requests = [
        each
        for target in matched_forgetting.CURVE_TARGETS
        for each in for_each_base(searched.replace(match_forget=target))
    ]
    if estimate.unfinished_runs(requests):
        job_controls.offer(f"Trace the curves: match at {len(matched_forgetting.CURVE_TARGETS)} targets", requests)
