"""The scores of each proxy, and how they agree."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import streamlit as st

from explorer.analysis import series
from explorer.analysis.scores import rank_correlations
from explorer.charts import histograms
from explorer.records import Run
from explorer.spec import catalog
from explorer.spec.request import Request
from explorer.store import library
from explorer.ui import chart_grid, elements, job_controls, links


def show(runs: Sequence[Run]) -> None:
    typical = series.representative(runs)
    each = (
        library.scores(typical.spec.replace(proxy=proxy), typical.provenance.base) for proxy in catalog.CHOICES["proxy"]
    )
    scored = {scores.proxy: scores for scores in each if scores}
    chart_grid.show("proxies", [histograms.plain(scores) for scores in scored.values()], typical.id, columns=3)
    if not scored.keys() >= catalog.PROXIES.keys():
        if not library.is_runnable(typical):
            st.caption("These results hold only these proxies for this base and class.")
        else:
            job_controls.offer("Score with every proxy", [Request(kind="scores", settings=typical.spec.comparison())])
    if len(scored) > 1:
        pairs = combinations(scored.values(), 2)
        chart_grid.show(
            "pairs",
            [histograms.against(a.values, b.values, (a.proxy, b.proxy)) for a, b in pairs],
            typical.id,
            columns=3,
        )
        elements.table(
            rank_correlations(list(scored.values())).map("{:.3f}".format).reset_index(names="Rank correlation"),
            "Rank correlations of the proxies",
        )
    if scored:
        shown = partial(catalog.label, "proxy")
        proxy = links.choice(
            st.segmented_control,
            "Images from the lowest score to the highest",
            "proxy",
            list(scored),
            typical.spec.proxy,
            shown,
        )
        elements.ranked_images(typical, scored[proxy])
