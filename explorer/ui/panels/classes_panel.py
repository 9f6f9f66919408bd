"""Each forgotten class along the way, with the forget sets side by side."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import sequences
from explorer.charts import paths
from explorer.records.runs import Run, ids
from explorer.records.trajectories import ByClass
from explorer.store import library
from explorer.ui import chart_grid
from explorer.wording.escaping import markdown
from explorer.wording.sequences import recovery_sentence

MAX_CLASSES = 6


def show(runs: Sequence[Run]) -> None:
    """Show a column for each forget set and a row for each class, if some runs forget several classes."""
    if not (sets := sequences.by_forget_set(runs)):
        return
    by_class = library.table(ByClass, ids(runs))
    if sentence := recovery_sentence(sequences.recoveries(runs, by_class)):
        st.markdown(markdown(sentence))
    labels = sorted({label for own in sets.values() for label in own[0].spec.forget_set.classes})
    figures = [
        paths.class_accuracy(curves, label, sequences.request_boundaries(own[0]))
        for label in labels[:MAX_CLASSES]
        for own in sets.values()
        if (curves := sequences.class_curves(own, by_class, label))
    ]
    chart_grid.show("classes", figures, str(ids(runs)), columns=max(2, min(3, len(sets))))
    more = f" The first {MAX_CLASSES} of {len(labels)} classes are shown." if len(labels) > MAX_CLASSES else ""
    st.caption(f"On the live sample of the test split. An upright line marks the start of the next request.{more}")
