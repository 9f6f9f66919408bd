"""Is it really gone: the audits of some runs, and the buttons that make them."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import audits as verdicts
from explorer.answers import audit
from explorer.charts import outcomes
from explorer.jobs import classroom
from explorer.records.audits import Audit
from explorer.records.runs import Run
from explorer.spec import per_example
from explorer.spec.request import about_run
from explorer.store import library
from explorer.ui import answer_layout, chart_grid, form, job_controls, links
from explorer.ui.panels import repeat_panel
from explorer.wording.escaping import markdown
from explorer.wording.per_example import HARDEST


def _offer_per_example(chosen: Sequence[audit.Audited]) -> None:
    attacked = [entry for entry in chosen if entry.audit and entry.audit.per_example]
    lacking = [entry.run for entry in chosen if entry not in attacked and library.is_runnable(entry.run)]
    if any(run.spec.weights for run in lacking):
        st.caption(markdown(per_example.NO_RECIPE))
    elif lacking:
        spread = not classroom.is_active()  # a student may have only a few jobs
        by_run = (per_example.requests(run.spec.comparison(), spread=spread) for run in lacking)
        requests = [request for own in by_run for request in own]
        job_controls.offer("Audit each sample", requests)
    elif chosen and not attacked:
        example = "cifar10" if chosen[0].run.spec.dataset == "cifar10" else "digits"
        link = {"experiment": f"{example}-per-example"}
        label = "See what an audit of each sample finds"
        st.page_link(links.SWEEPS, label=label, query_params=link, icon=":material/search:")
    attacks = [(entry.run, entry.audit.per_example) for entry in attacked if entry.audit and entry.audit.per_example]
    uninformative = (run for run, attack in attacks if verdicts.exposure(attack) == "uninformative")
    easy = [run for run in uninformative if not run.spec.forget_set.hardest]
    if easy:
        repeat_panel.offer_here(f"Forget {HARDEST} instead", easy, forget=HARDEST, forget_class=0, forget_seed=0)


def _offers(chosen: Sequence[audit.Audited]) -> None:
    metrics = form.linked_metrics()

    def is_complete(report: Audit | None) -> bool:
        has_details = report and (report.cka or not report.original.task.has_classes)
        return bool(report and has_details and {*metrics} <= {metric.name for metric in report.further})

    lacking = [entry.run for entry in chosen if not is_complete(entry.audit)]
    if own := [run for run in lacking if library.is_runnable(run)]:
        job_controls.offer("Audit", [about_run("audit", run.spec, metrics) for run in own])
    elif chosen[0].run.spec.task.has_classes:
        _offer_per_example([entry for entry in audit.one_seed_each(chosen) if entry.audit])
    if foreign := [entry.run for entry in chosen if not (entry.audit or library.is_runnable(entry.run))]:
        st.caption(f"These {'shipped runs' if foreign[0].shipped else 'runs from elsewhere'} carry no audit.")
        repeat_panel.offer_here("Run the same settings here", foreign)


def _layers(chosen: Sequence[audit.Audited]) -> None:
    alike = [entry for entry in chosen if entry.run.provenance.base == chosen[0].run.provenance.base]
    chart_grid.show(
        "layers", outcomes.layers({entry.series.label: (entry.series, entry.audit) for entry in alike if entry.audit})
    )
    st.caption("Linear CKA of each block's outputs, from the first to the last. At 1 they are alike.")


def show(runs: Sequence[Run]) -> None:
    if not (chosen := audit.finished(library, runs)):
        st.subheader("Only a finished run can be audited.", anchor=False)
        return
    answers = audit.is_it_gone(library, runs)
    places = [answer_layout.show(f"audit-{index}", answer) for index, answer in enumerate(answers)]
    if not places:
        st.subheader("That takes an audit.", anchor=False)
        st.markdown("It retrains a model without the forget set, and tries to bring the forgotten samples back.")
    with places[0] if places else st.container():
        _offers(chosen)
    if with_layers := [entry for entry in audit.one_seed_each(chosen) if entry.audit and entry.audit.cka]:
        links.section("Which layers changed", "layers", lambda: _layers(with_layers))
