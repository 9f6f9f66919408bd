"""Does the order matter, and the runs that would tell more."""

from collections.abc import Sequence
from contextlib import suppress

import streamlit as st

from explorer.analysis import lookup, series
from explorer.analysis.matched_forgetting import CURVE_TARGETS
from explorer.answers import order
from explorer.answers.comparison import WITH_FURTHER_RUNS, OrderView
from explorer.errors import UserError
from explorer.jobs import estimate
from explorer.loading import repeating
from explorer.parsing import options
from explorer.pieces.order import ADVERSARIAL, OPTIMIZED, PAPER, RANDOM
from explorer.records.runs import Run, ids
from explorer.spec import computed_orders
from explorer.spec.comparison import Comparison
from explorer.spec.request import Request
from explorer.store import library
from explorer.ui import answer_layout, elements, job_controls, links
from explorer.ui.panels import repeat_panel


def download_orders(runs: Sequence[Run]) -> None:
    for name, (run, found_order) in order.first_of_each(order.computed_orders(library, runs)).items():
        how = f"with Low → High at learning rate {run.spec.lr:g} and the same seed"
        use = f"As your own scores, {how}, it repeats this run."
        repeat_panel.download_scores(f"The {name} order (CSV)", run, found_order.as_scores(), name, use)


def _further_comparisons(settings: Comparison, view: OrderView) -> dict[str, Comparison]:
    further, level = {}, view.level
    shuffles = len({run.spec.seed for run in view.judged if run.spec.order == RANDOM})
    orders = list(settings.order if len(settings.order) > 1 else PAPER)
    if shuffles < 3 and not settings.computed_orders:
        further["Run 5 seeds, to tell it from luck"] = settings.replace(order=[RANDOM, *orders], seeds=range(5))
    if settings.has_lr and (settings.match_forget is None or level not in (None, settings.match_forget)):
        target = settings.default_target if level is None else level
        # While the statistics update, they alone pass most targets.
        matched = settings.matched_at(target).replace(order=orders, batchnorm="frozen")
        frozen = ", BatchNorm frozen" if settings.batchnorm == "update" else ""
        further[f"Compare at {target:g}% {settings.task.words.forget}{frozen}"] = matched
    if not settings.computed_orders:
        target = computed_orders.with_implied_settings({}, settings.forget_set, settings.task)["match_forget"]
        widened = {"order": [*orders, OPTIMIZED, ADVERSARIAL], "batchnorm": "frozen", "match_forget": target}
        with suppress(UserError):  # they cannot be computed under these settings
            further["Compute the best and the worst order"] = options.resolve(options.to_text(settings) | widened)
    return further


def _offer_like_runs(runs: Sequence[Run]) -> None:
    """Link to these runs with all others that differ from them only in order, seed and learning rate."""
    typical = series.representative(runs)
    table = library.shipped_table() if typical.shipped else library.local_table()
    alike = [name for name in lookup.siblings(table, typical, ["lr"]).id if name not in ids(runs)]
    if alike := alike[: series.MAX_COMPARED - len(runs)]:
        query = links.runs_query([*ids(runs), *alike]) | {"view": "equal"}
        label = f"Add the runs like these ({len(alike)})"
        st.page_link(links.COMPARE, label=label, query_params=query, icon=":material/add:")


def _offer_background_runs(settings: Comparison, view: OrderView) -> None:
    is_matched = settings.match_forget is not None
    label = f"Trace the curves at {len(CURVE_TARGETS)} targets" if is_matched else f"Run {repeating.SHUFFLES} shuffles"
    requests = [Request(settings=comparison) for comparison in repeating.further_comparisons(settings)]
    if estimate.unfinished_runs(requests):
        job_controls.offer(label, requests, link=WITH_FURTHER_RUNS)
    elif len(view.judged) < len(repeating.with_further_runs(view.comparison)):
        st.button(f"{label} (done already)", on_click=links.update_query, args=[WITH_FURTHER_RUNS])


def show(view: OrderView, with_answer: bool = True) -> None:
    runs = view.comparison
    with answer_layout.show("order", view.answer, runs[0].id) if with_answer else st.container():
        if runs[0].spec.ignores_order:
            return
        download_orders(runs)
        if settings := repeat_panel.possible_here(runs):
            if runs[0].is_one_batch:
                smaller = settings.replace(batch_size=max(1, runs[0].sizes.forget_train // 8))
                links.to_run(f"Try batches of {smaller.batch_size}", smaller)
                return
            job_controls.launchers(_further_comparisons(settings, view))
            if library.is_runnable(series.representative(runs)):
                _offer_background_runs(settings, view)
        _offer_like_runs(view.judged)
    for table in () if with_answer else view.answer.tables:
        elements.table(table)
