"""The parts of the Run page."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import series
from explorer.jobs import cards, estimate, speeds
from explorer.records import Run, ids
from explorer.spec import options
from explorer.spec.questions import QUESTIONS
from explorer.spec.request import for_each_base
from explorer.spec.settings import Comparison
from explorer.store import comparisons, library, local, queue
from explorer.ui import chart_grid, form, job_controls, links, live
from explorer.ui.panels import (
    ablation_panel,
    audit_panel,
    classes_panel,
    matched_panel,
    order_panel,
    pictures_panel,
    repeat_panel,
    table_panel,
)
from explorer.wording import differences
from explorer.wording.escaping import markdown


def job_ids() -> list[str]:
    """Return the link's job ids or, while the form on screen differs from those jobs, the ids that the link had."""
    visit, earlier = st.session_state.get("left_behind", (None, ""))
    return st.query_params.get("job", earlier if visit == form.visit("run") else "").split(",")


def launcher(settings: Comparison | None) -> None:
    if st.button("Launch", type="primary", width="stretch", disabled=settings is None) and settings:
        job_controls.launch(settings)
    if settings is None:
        return
    if any(
        run.steps and run.status in ("cancelled", "failed") for run in comparisons.results(settings.per_base_seed())
    ):
        st.warning("These runs were cut short. Launch starts them over, and replaces the points that were kept.")
    if warning := estimate.warning(*for_each_base(settings)):
        st.warning(warning)
    for notice in cards.notices():
        st.warning(markdown(notice))
    device = speeds.devices() or "chosen automatically: CUDA, else MPS, else CPU"
    st.caption(markdown(f"{estimate.forecast(*for_each_base(settings))} Device: {device}."))


def questions() -> None:
    with st.container(horizontal=True, gap="xsmall"):
        asked = [given for text, given in QUESTIONS.items() if st.button(text, help="Launches it, on digits.")]
    for given in asked:
        job_controls.launch(options.resolve(given))


def _changed(jobs: Sequence[queue.Job], launched: Comparison, settings: Comparison | None) -> None:
    """Keep a link from pairing a result with other settings, and say so where the page does."""
    shown, before = ",".join(job.id for job in jobs), links.settings_query(launched)
    now = links.settings_query(settings) if settings else before
    if changed := [name for name in before | now if before.get(name) != now.get(name)]:
        st.session_state.left_behind = form.visit("run"), shown
        links.update_query({}, dropping=["job"])
        had = differences.describe_settings(launched, changed)
        st.warning(markdown(f"The settings have changed. What is below is the earlier run, with {had}."))
    else:
        links.update_query({"job": shown})


def _figures(launched: Comparison, runs: Sequence[Run]) -> None:
    st.subheader("Result", anchor=False)
    if "base" in series.varying(runs):  # some were imported
        st.warning(markdown(" ".join(differences.warnings(runs))))
    classes_panel.show(runs)
    table_panel.show(runs)
    links.to_compare("Open in Compare", runs)
    links.to_compare("See the map, and where the pictures went", runs, view="pictures")
    if launched.match_forget is None and len(launched.orders_to_run) > 1 and launched.method_class.uses_lr:
        links.to_compare("Is an order better, or only faster? Compare at equal forgetting", runs, view="equal")
    if not launched.computed_orders:
        order_panel.offer(launched)
    repeat_panel.show(launched, runs)
    if any(run.weights_only for run in runs) or local.without_ablation(ids(runs)):
        st.subheader("What did the forgetting?", anchor=False)
        ablation_panel.show(runs)
    if any(run.final for run in runs):
        st.subheader("Did it really forget?", anchor=False)
        audit_panel.show(runs)


def result(jobs: Sequence[queue.Job], launched: Comparison, settings: Comparison | None) -> None:
    chart_grid.reveal(f"{jobs[0].id} {jobs[0].created}")
    answer = st.container()
    with answer:
        _changed(jobs, launched, settings)
    ended = live.has_result(jobs)
    job_controls.watch(
        [job.id for job in jobs], live.charts, live.REFRESH_SECONDS, None if ended else live.worth_showing
    )
    if not ended:
        return
    if not (runs := comparisons.results_of_jobs(jobs)):
        if jobs[0].status == "done":
            answer.info("These runs have been deleted. Launch to make them again.")
        return
    if launched.computed_orders:
        with answer:
            order_panel.show(runs)
    elif launched.match_forget is not None:
        with answer:
            matched_panel.show(matched_panel.curves(runs), launched.match_forget)
            matched_panel.offer_more(launched)
    if not library.tracked_samples(ids(runs)):
        pictures_panel.offer(runs)
    _figures(launched, runs)
