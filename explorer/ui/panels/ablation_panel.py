"""What did the forgetting."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import batchnorm_ablation, series
from explorer.charts import outcomes
from explorer.records import Run, ids
from explorer.spec import options
from explorer.spec.settings import Comparison
from explorer.store import local
from explorer.ui import chart_grid, job_controls
from explorer.ui.panels import repeat_panel
from explorer.wording.batchnorm_ablation import ablation_sentence
from explorer.wording.escaping import markdown


def show(runs: Sequence[Run]) -> None:
    """Show the split between weights and statistics, and the two runs that put it to the test."""
    if local.without_ablation(ids(runs)):
        st.info(
            "The split between the weights and BatchNorm's statistics is measured last, and is not there yet. If it "
            "was cut short, launch again."
        )
        return
    if (sentence := ablation_sentence(runs)) is None:
        st.caption("There is no split to show: it needs a finished run of a model with BatchNorm.")
        return
    st.info(markdown(sentence))
    groups, parts = series.group([run for run in runs if run.weights_only]), batchnorm_ablation.ablation_table(runs)
    chart_grid.show("split", [outcomes.ablation(groups, parts, measure) for measure in ("forget", "retain")])
    st.caption(
        "Weights only: the new weights with the old statistics. Statistics only: the old weights with the new ones."
    )
    if settings := repeat_panel.possible_here(runs):
        with st.container(horizontal=True):
            asked = [again for label, again in _tests(settings).items() if st.button(label)]
        for again in asked:
            job_controls.launch(again)


def _tests(settings: Comparison) -> dict[str, Comparison]:
    """Return one run in which only the weights move, and one in which only the statistics do.

    Never one with neither.
    """
    tests, frozen, still = {}, settings.batchnorm == "frozen", settings.lr == 0
    if still:
        usual = options.resolve(options.to_text(settings) | {"batchnorm": "frozen", "lr": "auto"})
        tests["Again with BatchNorm frozen, at a rate that suits it"] = usual
    elif not frozen:
        tests["Again with BatchNorm frozen"] = settings.replace(batchnorm="frozen")
    if frozen or not still:
        label = "Again with rate 0" + (" and BatchNorm updating" if frozen else "")
        tests[label] = settings.replace(batchnorm="update", lr=0, match_forget=None)
    return tests
