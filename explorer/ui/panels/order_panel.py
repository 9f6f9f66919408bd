"""How much any order can do: one sentence beside one chart, and what the computed orders put first and last."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import scores as score_analysis
from explorer.analysis.order_range import OrderRange, order_range
from explorer.charts.order_range import band
from explorer.data import sources
from explorer.errors import UserError
from explorer.records import Run
from explorer.reports import FoundOrder
from explorer.spec import computed_orders, options
from explorer.spec.orders import ADVERSARIAL, OPTIMIZED
from explorer.spec.settings import Comparison
from explorer.store import library
from explorer.ui import chart_grid, elements, links
from explorer.ui.panels import matched_panel
from explorer.wording import escaping
from explorer.wording import order_range as wording
from explorer.wording.escaping import markdown

PICTURES = 8  # at each end of an order


def _computed(runs: Sequence[Run]) -> list[tuple[Run, FoundOrder]]:
    """Return the runs with a computed order that share the first one's original model, settings and target."""
    found = [
        (run, order) for run in runs if run.final and run.target is not None and (order := library.found_order(run))
    ]

    def set_up(run: Run) -> tuple[object, ...]:
        return run.provenance.base, run.target, run.spec.shared() | {"lr": None}

    return [(run, order) for run, order in found if set_up(run) == set_up(found[0][0])]


def load(runs: Sequence[Run]) -> OrderRange | None:
    """Return the range that some runs' computed orders span, with every other order that was matched beside them."""
    if not (computed := _computed(runs)):
        return None
    first = computed[0][0]
    others = library.runs_from_table(matched_panel.siblings([first], ["lr"]))
    known = {run.id: run for run in others} | {run.id: run for run in runs if run.id in {each.id for each in others}}
    found = [(run.spec.order, order) for run, order in computed]
    return order_range([first, *known.values()], found, first.target or 0)


def _ends(run: Run, found: FoundOrder) -> None:
    st.markdown(markdown(wording.origin(run.spec.order, found)))
    count = min(PICTURES, len(found.samples) // 2)
    for column, name, samples in zip(
        st.columns(2), ("First", "Last"), (found.samples[:count], found.samples[-count:]), strict=True
    ):
        with column:
            elements.images(
                run, [(sample, str(found.samples.index(sample) + 1)) for sample in samples], f"{name} visited"
            )

    def file() -> bytes:
        images = sources.images_of_run(run.spec.dataset, run.provenance.fingerprint)
        return escaping.csv(score_analysis.template(found.as_scores(), images.train_files if images else []))

    help_text = (
        f"As your own scores, with Low → High at learning rate {run.spec.lr:g} and the same seed, it repeats this run."
    )
    st.download_button(
        f"The {run.spec.order} order (CSV)", file, f"{run.spec.order}.csv", help=help_text, on_click="ignore"
    )


def show(runs: Sequence[Run]) -> bool:
    """Show the panel if the runs have a computed order, and return whether they do."""
    if (found := load(runs)) is None:
        return False
    words, chart = st.columns([2, 5], vertical_alignment="center")
    words.subheader(markdown(wording.sentence(found)), anchor=False)
    words.caption(f"{wording.context(found)} {wording.CAVEAT}")
    with chart:
        chart_grid.show("range", [band(found)], runs[0].id)
    for name in (OPTIMIZED, ADVERSARIAL):
        if first_seed := next((each for each in _computed(runs) if each[0].spec.order == name), None):
            _ends(*first_seed)
    return True


def offer(settings: Comparison) -> None:
    """Link to the same comparison with both computed orders, if they can be computed under its settings."""
    orders = [*settings.order, OPTIMIZED, ADVERSARIAL]
    target = computed_orders.with_implied_settings({}, settings.forget_set)["match_forget"]
    try:
        widened = options.resolve(
            options.to_text(settings) | {"order": orders, "batchnorm": "frozen", "match_forget": target}
        )
    except UserError:
        return
    links.to_run("How much can any order do? Compute the best and the worst", widened)
