"""Find a rate: the way into the search, from the settings on the page."""

import pandas as pd
import streamlit as st

from explorer.answers.record import Table
from explorer.jobs import estimate
from explorer.records.keyed import sampled_search_id
from explorer.records.searches import SampledSearch
from explorer.spec import catalog
from explorer.spec.comparison import Comparison, RateSearch
from explorer.spec.request import for_each_original
from explorer.store import local
from explorer.ui import elements, job_controls, links


def _earlier(settings: Comparison, target: int) -> None:
    """Show the trials of a search that a store in format 1 holds."""
    first = settings.runs()[0]
    if search := local.get(SampledSearch, sampled_search_id(RateSearch(first, float(target)))):
        st.caption(f"An earlier search for {catalog.label('order', first.order)}, on a sample of the training split:")
        names = {"lr": "Learning rate", "forget_acc": "Forget accuracy", "retain_acc": "Retain accuracy"}
        trials = pd.DataFrame(search.trials, dtype=float).map(catalog.format_number).rename(columns=names)
        elements.table(Table(trials, "An earlier search"))


def show(settings: Comparison) -> None:
    st.caption(
        f"Finds each order's own learning rate for a final {settings.task.words.forget}, and runs it at that "
        "learning rate."
    )
    target = links.choice(
        st.select_slider, f"{settings.task.words.forget.capitalize()} to reach (%)", "target", range(0, 100, 5), 50
    )
    matched = settings.matched_at(target)
    if st.button(f"Search (about {estimate.format_duration(estimate.total_seconds(for_each_original(matched)))})"):
        job_controls.launch(matched)
    _earlier(settings, target)
