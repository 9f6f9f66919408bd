"""Whether runs really forgot."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.charts import outcomes
from explorer.records import Run
from explorer.spec.request import Request
from explorer.store import library
from explorer.ui import chart_grid, elements, job_controls
from explorer.ui.panels import repeat_panel
from explorer.wording import audits, results_table
from explorer.wording.escaping import markdown


def show(runs: Sequence[Run]) -> None:
    """Show the audit of one seed of each series: the first that has been audited, or else the first."""
    groups = [group for group in series.group(runs) if group.done]
    chosen = {g.label: next((run for run in g.done if library.audit(run.id)), g.done[0]) for g in groups}
    found = {label: report for label, run in chosen.items() if (report := library.audit(run.id))}
    references = {
        label: (
            chosen[label].provenance.base,
            chosen[label].forget_name,
            chosen[label].spec.precision,
            report.sizes.retain_train,
            report.retrained_weights,
            report.retrained is None,
        )
        for label, report in found.items()
    }
    for reference in dict.fromkeys(references.values()):
        labels = [label for label in found if references[label] == reference]
        named = {f"{label}, seed {chosen[label].spec.seed}": found[label] for label in labels}
        conclusions = (audits.conclusion(chosen[label], found[label]) for label in labels)
        lines = (f"**{markdown(name)}.** {markdown(text)}" for name, text in zip(named, conclusions, strict=True))
        st.info("\n\n".join(lines))
        elements.table(
            audits.table(named),
            f"Audit of run {chosen[labels[0]].id}",
            results_table.provenance_notes([chosen[labels[0]]]),
        )
        elements.caption(
            ["Hover over a measure for its definition.", *audits.notes(chosen[labels[0]], found[labels[0]])]
        )
        if figures := outcomes.layers({g.label: (g, found[g.label]) for g in groups if g.label in labels}):
            with st.expander("Which layers changed", key=f"layers-{chosen[labels[0]].id}", on_change="rerun") as layers:
                if layers.open:
                    chart_grid.show(f"layers-{chosen[labels[0]].id}", figures)
                    st.caption("Linear CKA of each block's outputs, from the first to the last. At 1 they are alike.")
    missing = [run for label, run in chosen.items() if label not in found]
    dated = [chosen[label] for label, report in found.items() if not report.cka]
    if asked := [
        Request(kind="audit", settings=run.spec.comparison()) for run in missing + dated if library.is_runnable(run)
    ]:
        st.caption(
            "The audit recalibrates BatchNorm, compares with a model retrained without the forget set, and tries "
            "membership attacks, a linear probe and relearning."
        )
        job_controls.offer("Audit", asked)
    if foreign := [run for run in missing if not library.is_runnable(run)]:
        st.caption(f"These {'shipped runs' if foreign[0].shipped else 'runs from elsewhere'} carry no audit.")
        repeat_panel.offer_here("Run the same settings here", foreign)
    if not groups:
        st.caption("Only a finished run can be audited.")
