"""What lies behind an order: the samples that BatchNorm remembers, and the scores of each proxy."""

from collections.abc import Sequence
from itertools import combinations

import streamlit as st

from explorer.analysis import series
from explorer.analysis.scores import evenly_ranked, rank_correlations
from explorer.answers.choices import Choice
from explorer.answers.record import Strip, Table
from explorer.charts import histograms
from explorer.pieces.proxy import computable_proxies, proxies_beside
from explorer.records.runs import Run, ids
from explorer.records.trajectories import Visit
from explorer.spec import catalog
from explorer.spec.request import about_run
from explorer.store import library
from explorer.ui import chart_grid, elements, job_controls, links
from explorer.web import markup


def statistics(runs: Sequence[Run]) -> None:
    updating = [run for run in series.set_ups(runs)[0] if run.weights_only and run.spec.batchnorm == "update"]
    if not (updating and (scores := library.scores_for_display(series.representative(updating)))):
        st.caption("No statistics moved in the first of these comparisons.")
        return
    chart = histograms.by_ordering(series.group(updating), scores, library.rows(Visit, ids(updating)), remembered=True)
    chart_grid.show("remembered", [chart], str(ids(runs)))
    st.caption("The running statistics remember the last batches: the stronger a bar's colour, the more it counts.")


def proxies(runs: Sequence[Run]) -> None:
    typical = series.representative(runs)
    proxies = proxies_beside(typical.spec.proxy)
    stored = (library.scores(typical.spec.replace(proxy=proxy), typical.provenance.base) for proxy in proxies)
    scored = {scores.proxy: scores for scores in stored if scores}
    chart_grid.show("proxies", [histograms.plain(scores) for scores in scored.values()], typical.id, columns=3)
    if not scored.keys() >= set(computable_proxies(typical.spec.task)):
        if not library.is_runnable(typical):
            st.caption("These results hold only these proxies for this original model and class.")
        else:
            job_controls.offer("Score with every proxy", [about_run("scores", typical.spec)])
    if len(scored) > 1:
        pairs = combinations(scored.values(), 2)
        figures = [histograms.against(a.values, b.values, (a.proxy, b.proxy)) for a, b in pairs]
        chart_grid.show("pairs", figures, typical.id, columns=3)
        correlations = rank_correlations(list(scored.values())).map("{:.3f}".format)
        elements.table(Table(correlations.reset_index(names="Rank correlation"), "Rank correlations of the proxies"))
    if scored:
        labels = {proxy: catalog.label("proxy", proxy) for proxy in scored}
        which = Choice("proxy", "Samples from the lowest score to the highest", labels, typical.spec.proxy)
        proxy = links.offer(st.segmented_control, which)
        ranked = [(sample, f"{score:.2g}") for sample, score in evenly_ranked(scored[proxy], 12)]
        st.html(markup.strips([Strip(typical, ranked)]))
