"""What did the forgetting, and what BatchNorm's statistics remember."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.charts import histograms
from explorer.records import Run, ids
from explorer.store import library
from explorer.ui import chart_grid
from explorer.ui.panels import ablation_panel


def show(runs: Sequence[Run]) -> None:
    ablation_panel.show(runs)
    typical = series.representative(runs)
    if scores := library.scores(typical.spec.comparison(), typical.provenance.base):
        alike = [
            run
            for run in runs
            if (run.provenance.base, run.forget_name) == (typical.provenance.base, typical.forget_name)
        ]
        alike = [run for run in alike if run.weights_only and run.spec.batchnorm == "update"]
        if groups := series.group([run for run in alike if run.spec.proxy in (None, scores.proxy)]):
            chart_grid.show(
                "remembered",
                [histograms.by_ordering(groups, scores, library.visits(ids(runs)), remembered=True)],
                str(ids(runs)),
            )
            st.caption(
                "The running statistics remember the last batches: the stronger a bar's colour, the more its samples "
                "count."
            )
