"""The tour's exercise: the visitor's order among shuffles and the computed orders, all on this machine's weights."""

from dataclasses import replace

import streamlit as st

from explorer.analysis.tour import CONTEST, CONTEST_SHUFFLES
from explorer.answers import order
from explorer.answers.record import Answer
from explorer.jobs import estimate
from explorer.parsing import options
from explorer.parsing.files import with_checked_orders
from explorer.pieces import order_recipes
from explorer.pieces.order import ADVERSARIAL, OPTIMIZED, RANDOM
from explorer.records.runs import FINAL
from explorer.spec.comparison import Comparison
from explorer.spec.request import Request
from explorer.store import comparisons, library
from explorer.ui import answer_layout, job_controls, links, order_builder
from explorer.user_files.shown_names import with_shown_name


def _with_recipe(recipe: str) -> Comparison:
    own = with_shown_name("Yours", order_recipes.spelt(recipe))
    return with_checked_orders(options.resolve(CONTEST | {"order": [own]}))


def _change(recipe: str) -> None:
    _with_recipe(recipe)
    links.update_query({"order": recipe})


def show(shipped: Answer) -> None:
    own = _with_recipe(recipe := order_recipes.spelt(st.query_params.get("order", order_builder.FIRST_RECIPE)))
    field = [own.replace(order=[RANDOM], seeds=range(CONTEST_SHUFFLES)), own.replace(order=[OPTIMIZED, ADVERSARIAL])]
    requests = [Request(settings=settings) for settings in (*field, own)]
    runs = [run for run in comparisons.results([*field, own]) if run.status in FINAL]
    is_ready = not estimate.unfinished_runs(requests[:-1])
    here = (order.contest(library, runs, own.order[0]) or order.how_much(library, runs)) if is_ready else None
    with answer_layout.show("contest", replace(here, strips=()) if here else shipped):
        if estimate.unfinished_runs(requests):
            job_controls.offer("Run my order", requests)
        else:
            links.to_run("Watch it on the Run page", own.replace(order=[RANDOM, *own.order]))
    order_builder.by_hand(own, recipe, _change)
