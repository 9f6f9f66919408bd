"""The parts of the Run page."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.answers import comparison, outcome
from explorer.jobs import cards, client, estimate, speeds
from explorer.loading import attempts, repeating
from explorer.parsing import options
from explorer.records.runs import Run, ids
from explorer.spec.comparison import Comparison
from explorer.spec.request import for_each_original, merge_originals
from explorer.store import comparisons, library, queue
from explorer.ui import chart_grid, elements, job_controls, links, live, watching
from explorer.ui.panels import (
    ablation_panel,
    attempts_panel,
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


def linked_jobs() -> list[queue.Job]:
    shown = attempts.shown_in(links.current())
    return [job for job in client.states(shown.split(",")) if job.request.kind == "comparison"]


def launcher(settings: Comparison | None) -> None:
    """A launch only changes the link. The rest of the page is drawn after it, so the page need not run twice."""
    if st.button("Launch", type="primary", width="stretch", disabled=settings is None) and settings:
        with elements.plain_errors():
            st.query_params.from_dict(job_controls.submit(settings))
    if settings is None:
        return
    earlier = comparisons.results(settings.per_base_seed())
    if any(run.steps and run.status in ("cancelled", "failed") for run in earlier):
        st.warning("These runs were cut short. Launch starts them over, and replaces the points that were kept.")
    if warning := estimate.warning(*for_each_original(settings)):
        st.warning(warning)
    for notice in cards.notices():
        st.warning(markdown(notice))
    device = speeds.devices() or "a GPU if there is one"
    st.caption(markdown(f"{estimate.forecast(*for_each_original(settings))} Device: {device}."))


def _changed(shown: str, launched: Comparison, settings: Comparison | None) -> None:
    """Keep a link from pairing a result with other settings, and say so where the page does."""
    if changed := options.changed(launched, settings or launched):
        links.update_query(attempts.after_leaving(links.current(), shown), dropping=["job"])
        had = differences.describe_settings(launched, changed)
        st.warning(markdown(f"The settings have changed. What is below is the earlier run, with {had}."))
    else:
        links.update_query({"job": shown})


def _next_questions(runs: Sequence[Run]) -> None:
    has_batchnorm = runs[0].spec.task.has_batchnorm
    questions = {name: text for name, text in job_controls.NEXT_QUESTIONS.items() if name != "cause" or has_batchnorm}
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        asked = links.optional_choice("Next question", "view", questions)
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
    """The parts stand where those of a launch will, so that their charts are kept and not made anew."""
    view, runs = live.preview(settings), live.examples(settings)
    with st.container(gap="xsmall"):
        live.show_claim(view.answer)
    live.show_first(view.parts)
    with st.container():
        if runs:
            _next_questions(runs)
    live.show_the_rest(view.parts)


def _after_the_first_charts(jobs: Sequence[queue.Job], launched: Comparison, runs: Sequence[Run]) -> None:
    if not runs:
        if jobs[0].status == "done":
            st.info("These runs have been deleted. Launch to make them again.")
        return
    if "base" in series.varying(runs):  # some were imported
        st.warning(markdown(" ".join(differences.warnings(runs))))
    outcome_panel.warnings(runs, launched)
    _next_questions(runs)


def result(jobs: list[queue.Job], settings: Comparison | None) -> None:
    shown, launched = ",".join(job.id for job in jobs), merge_originals([job.request for job in jobs])
    earlier = attempts.reference(links.current(), shown)
    behind = live.Behind(attempts.name_of(links.current(), earlier), earlier.runs) if earlier else None
    has_ended = live.has_result(jobs)
    with st.container(gap="xsmall"):
        with st.container(gap=None):
            chart_grid.reveal(f"{jobs[0].id} {jobs[0].created}")
            _changed(shown, launched, settings)
        if has_ended:
            watching.watch(jobs)
            answer, parts = live.launched(jobs, behind)
            live.show_claim(answer)
        else:
            watching.watch(jobs, live.REFRESH_SECONDS, details := live.details(behind))
            parts = live.fed(details.channel(jobs))
    live.show_first(parts)
    runs = comparisons.results_of_jobs(jobs) if has_ended else []
    with st.container():
        if runs:
            attempts_panel.show(shown, launched, runs, earlier)
        if has_ended:
            _after_the_first_charts(jobs, launched, runs)
    live.show_the_rest(parts)
    if runs:
        for table in answer.tables if st.query_params.get("view") != "equal" else ():
            elements.table(table)
        if not library.tracked_samples(ids(runs)):
            pictures_panel.offer(runs)
        _figures(launched, runs)
