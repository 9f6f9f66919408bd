"""Does the order matter, and the runs that would tell more."""

from collections.abc import Sequence
from contextlib import suppress

import streamlit as st

from explorer.analysis import lookup, matched_forgetting, series
from explorer.analysis import scores as score_analysis
from explorer.answers import order
from explorer.data import sources
from explorer.errors import UserError
from explorer.jobs import estimate
from explorer.records import Run, ids
from explorer.reports import FoundOrder
from explorer.spec import computed_orders, options
from explorer.spec.orders import ADVERSARIAL, OPTIMIZED, PAPER, RANDOM
from explorer.spec.request import for_each_base
from explorer.spec.settings import Comparison
from explorer.store import library
from explorer.ui import answer_layout, job_controls, links
from explorer.ui.panels import repeat_panel
from explorer.wording import escaping

SHUFFLES = 12


def _scores_file(run: Run, found: FoundOrder) -> None:
    def file() -> bytes:
        images = sources.images_of_run(run.spec.dataset, run.provenance.fingerprint)
        return escaping.csv(score_analysis.template(found.as_scores(), images.train_files if images else []))

    name = run.spec.order
    how = (
        f"As your own scores, with Low → High at learning rate {run.spec.lr:g} and the same seed, it repeats this run."
    )
    st.download_button(f"The {name} order (CSV)", file, f"{name}.csv", help=how, on_click="ignore")


def download_orders(runs: Sequence[Run]) -> None:
    for each in {run.spec.order: (run, found) for run, found in reversed(order.computed_orders(runs))}.values():
        _scores_file(*each)


def _further_comparisons(settings: Comparison, level: float | None) -> dict[str, Comparison]:
    further, shuffles = {}, len(settings.seeds) if RANDOM in settings.order else 0
    orders = list(settings.order if len(settings.order) > 1 else PAPER)
    if shuffles < 3 and not settings.computed_orders:
        further["Run 5 seeds, to tell it from luck"] = settings.replace(order=[RANDOM, *orders], seeds=range(5))
    if settings.method_class.uses_lr and (settings.match_forget is None or level not in (None, settings.match_forget)):
        target = settings.forget_set.default_target if level is None else level
        # While the statistics update, they alone pass most targets.
        matched = settings.matched_at(target).replace(order=orders, batchnorm="frozen")
        frozen = ", BatchNorm frozen" if settings.batchnorm == "update" else ""
        further[f"Compare at {target:g}% forget accuracy{frozen}"] = matched
    if not settings.computed_orders:
        target = computed_orders.with_implied_settings({}, settings.forget_set)["match_forget"]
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


def _offer_background_runs(settings: Comparison) -> None:
    if settings.match_forget is None:
        label, wanted = f"Run {SHUFFLES} shuffles", [settings.replace(order=[RANDOM], seeds=range(SHUFFLES))]
    else:
        label = f"Trace the curves at {len(matched_forgetting.CURVE_TARGETS)} targets"
        wanted = [settings.replace(match_forget=target) for target in matched_forgetting.CURVE_TARGETS]
    requests = [request for each in wanted for request in for_each_base(each)]
    if not settings.computed_orders and estimate.unfinished_runs(requests):
        job_controls.offer(label, requests)


def show(runs: Sequence[Run], level: float | None = None, with_answer: bool = True) -> None:
    """The runs may differ only in order, seed and learning rate."""
    if runs[0].spec.ignores_order:
        st.subheader("No order can change this method.", anchor=False)
        return
    place = (
        answer_layout.show("order", order.does_it_matter(runs, level), runs[0].id) if with_answer else st.container()
    )
    with place:
        download_orders(runs)
        if settings := repeat_panel.possible_here(runs):
            job_controls.launchers(_further_comparisons(settings, level))
            if library.is_runnable(series.representative(runs)):
                _offer_background_runs(settings)
        _offer_like_runs(runs)
