"""Where runs ended: their table, what went amiss, and the ways out of that."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.answers import outcome
from explorer.records.runs import Run
from explorer.spec.comparison import Comparison
from explorer.ui import elements, job_controls
from explorer.ui.panels import repeat_panel
from explorer.wording import results_table
from explorer.wording.escaping import markdown


def _ways_out(settings: Comparison, runs: Sequence[Run]) -> dict[str, Comparison]:
    target = settings.default_target
    outcomes = {run.match.match_outcome for run in runs if run.match}
    if settings.batchnorm == "update" and "past at rate 0" in outcomes:
        return {"Search with BatchNorm frozen": settings.replace(batchnorm="frozen")}
    is_ruined = any(run.collapsed or run.status == "diverged" for run in runs)
    if is_ruined and settings.has_lr and settings.match_forget is None:
        return {"Give each order its own learning rate": settings.matched_at(target)}
    return {}


def warnings(runs: Sequence[Run], settings: Comparison | None = None) -> None:
    """Say what went amiss in some runs, with a button that mends it if one can."""
    if not (sentences := results_table.warnings(runs)):
        return
    st.warning(markdown(" ".join(sentences)))
    if len(series.set_ups(runs)) == 1 and (settings := settings or repeat_panel.possible_here(runs)):
        job_controls.launchers(_ways_out(settings, runs))


def table(runs: Sequence[Run]) -> None:
    elements.table(outcome.table(runs))
    elements.caption(results_table.sample_set_notes(runs))
