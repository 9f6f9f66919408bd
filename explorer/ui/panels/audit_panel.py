"""Whether runs really forgot."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.records import Run
from explorer.spec.request import Request
from explorer.store import library
from explorer.ui import elements, links, work
from explorer.ui.panels import repeat_panel
from explorer.wording import audits


def show(runs: Sequence[Run]) -> None:
    """The audit of one seed of each series: the first that has been audited, or else the first."""
    groups = [group for group in series.group(runs) if group.done]
    chosen = {g.label: next((run for run in g.done if library.audit(run.id)), g.done[0]) for g in groups}
    found = {label: report for label, run in chosen.items() if (report := library.audit(run.id))}
    references = {
        label: (
            chosen[label].provenance.base,
            chosen[label].class_name,
            chosen[label].spec.precision,
            report.sizes.retain_train,
        )
        for label, report in found.items()
    }
    for reference in dict.fromkeys(references.values()):
        labels = [label for label in found if references[label] == reference]
        elements.table(audits.table({f"{label}, seed {chosen[label].spec.seed}": found[label] for label in labels}))
        elements.caption(
            ["Hover over a measure for its definition.", *audits.notes(chosen[labels[0]], found[labels[0]])]
        )
    missing = [run for label, run in chosen.items() if label not in found]
    dated = [chosen[label] for label, report in found.items() if not report.relearn]
    if asked := [Request(kind="audit", settings=run.spec.comparison()) for run in missing + dated if not run.shipped]:
        st.caption(
            "The audit recalibrates BatchNorm, compares with a model retrained without the forget set, and tries "
            "membership attacks, a linear probe and relearning."
        )
        work.offer("Audit", asked)
    if shipped := [run for run in missing if run.shipped]:
        st.caption("These shipped runs carry no audit.")
        links.to_run("Run the same settings here", repeat_panel.settings_here(shipped))
    if not groups:
        st.caption("Only a finished run can be audited.")
