"""The parts of the Run page."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.answers import comparison, outcome
from explorer.jobs import cards, estimate, speeds
from explorer.loading import repeating
from explorer.records.runs import Run, ids
from explorer.spec.comparison import Comparison
from explorer.spec.request import for_each_original
from explorer.store import comparisons, library, queue
from explorer.ui import chart_grid, elements, form, job_controls, links, live
from explorer.ui.panels import (
    ablation_panel,
    audit_panel,
    classes_panel,
    order_panel,
    outcome_panel,
    pictures_panel,
    repeat_panel,
    report_panel,
)
from explorer.wording import differences
from explorer.wording.escaping import markdown


def job_ids() -> list[str]:
    """Return the link's job ids or, while the form on screen differs from those jobs, the ids that the link had."""
    version, earlier = st.session_state.get("left_behind", (None, ""))
    return st.query_params.get("job", earlier if version == form.current_form_version("run") else "").split(",")


def launcher(settings: Comparison | None) -> None:
    if st.button("Launch", type="primary", width="stretch", disabled=settings is None) and settings:
        job_controls.launch(settings)
    if settings is None:
        return
    if any(
        run.steps and run.status in ("cancelled", "failed") for run in comparisons.results(settings.per_base_seed())
    ):
        st.warning("These runs were cut short. Launch starts them over, and replaces the points that were kept.")
    if warning := estimate.warning(*for_each_original(settings)):
        st.warning(warning)
    for notice in cards.notices():
        st.warning(markdown(notice))
    device = speeds.devices() or "a GPU if there is one"
    st.caption(markdown(f"{estimate.forecast(*for_each_original(settings))} Device: {device}."))


def _changed(jobs: Sequence[queue.Job], launched: Comparison, settings: Comparison | None) -> None:
    """Keep a link from pairing a result with other settings, and say so where the page does."""
    shown, before = ",".join(job.id for job in jobs), links.settings_query(launched)
    now = links.settings_query(settings) if settings else before
    if changed := [name for name in before | now if before.get(name) != now.get(name)]:
        st.session_state.left_behind = form.current_form_version("run"), shown
        links.update_query({}, dropping=["job"])
        had = differences.describe_settings(launched, changed)
        st.warning(markdown(f"The settings have changed. What is below is the earlier run, with {had}."))
    else:
        links.update_query({"job": shown})


def _next_questions(runs: Sequence[Run]) -> None:
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        asked = links.optional_choice("Next question", "view", job_controls.NEXT_QUESTIONS)
        report_panel.of_runs(runs)
    if asked is None:
        return
    with st.container(border=True, key=f"view-{asked}"), elements.plain_errors():
        chart_grid.reveal(asked, "question")
        if asked == "equal":  # matched runs have opened on that answer already
            view = comparison.about_orders(library, runs, links.current(), repeating.with_further_runs)
            order_panel.show(view, with_answer=outcome.asked_of(library, runs) is None or len(view.judged) > len(runs))
        else:
            (ablation_panel if asked == "cause" else audit_panel).show(runs)


def _figures(settings: Comparison, runs: Sequence[Run]) -> None:
    classes_panel.show(runs)
    outcome_panel.table(runs)
    links.to_compare("Open in Compare", runs)
    repeat_panel.show(settings, runs)


def preview(settings: Comparison) -> None:
    view, runs = live.preview(settings), live.examples(settings)
    live.show_answer(view)
    if runs:
        _next_questions(runs)
    live.show_the_rest(view)


def result(jobs: Sequence[queue.Job], launched: Comparison, settings: Comparison | None) -> None:
    with st.container(gap=None):
        chart_grid.reveal(f"{jobs[0].id} {jobs[0].created}")
        _changed(jobs, launched, settings)
    has_ended = live.has_result(jobs)

    def draw(now: list[queue.Job]) -> None:
        live.show_answer(view := live.now(now))
        if not has_ended:
            live.show_the_rest(view)

    job_controls.watch([job.id for job in jobs], draw, live.REFRESH_SECONDS, None if has_ended else live.worth_showing)
    if not has_ended:
        return
    if not (runs := comparisons.results_of_jobs(jobs)):
        if jobs[0].status == "done":
            st.info("These runs have been deleted. Launch to make them again.")
        return
    if "base" in series.varying(runs):  # some were imported
        st.warning(markdown(" ".join(differences.warnings(runs))))
    outcome_panel.warnings(runs, launched)
    _next_questions(runs)
    live.show_the_rest(live.now(list(jobs)))
    if not library.tracked_samples(ids(runs)):
        pictures_panel.offer(runs)
    _figures(launched, runs)
