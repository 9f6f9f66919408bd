"""Making an order of one's own: by hand, in words, or from a list. It lives in the link, as any order does."""

import itertools
from collections.abc import Callable

import streamlit as st

from explorer.analysis import lookup
from explorer.charts import pictures
from explorer.data import datasets, small_table, sources
from explorer.errors import reported
from explorer.parsing import options
from explorer.parsing.files import save_order_list, with_checked_orders
from explorer.pieces import order_names, order_recipes
from explorer.pieces.order import LOW_HIGH
from explorer.pieces.order_recipes import Blocks
from explorer.records.keyed import Scores
from explorer.spec.comparison import Comparison
from explorer.spec.request import Request
from explorer.store import library, original_digests
from explorer.ui import chart_grid, elements, job_controls, links
from explorer.user_files.shown_names import split_shown_name, with_shown_name
from explorer.web import payloads
from explorer.wording.escaping import markdown

OPEN = "build"  # in a link
USUAL_NAME, FIRST_RECIPE = "My order", "easy then medium then hard"
_MISTAKE = "builder-mistake"
_WORDS = (
    "Join parts by 'then': easy, medium, hard, easiest:5, hardest:10%, 20-60%, sample:ROW and rest. A sample goes to "
    "the first part that names it, and what none names comes last."
)

_component = chart_grid.component("order_builder")


def _scores(settings: Comparison) -> tuple[Scores | None, bool]:
    """Return the forget set's scores, and whether they are only those of a shipped model like this machine's."""
    if (here := original_digests.current(settings.original)) and (own := library.scores(settings, here)):
        return own, False
    names = ("dataset", "model", "forget_class", "forget", "forget_seed", "proxy", "input_size")
    scored = library.shipped_table().dropna(subset="proxy")
    alike = lookup.where(scored, **{name: getattr(settings, name) for name in names})
    is_same_data = settings.revision == datasets.PUBLISHED and settings.dataset in sources.EMBEDDED
    runs = library.runs(alike.id.tolist()[:1]) if is_same_data and not settings.forget_set.hardest else []
    return (library.scores_for_display(runs[0]), True) if runs else (None, False)


def _trying(change: Callable[[], None]) -> Callable[[], None]:
    """Return a callback whose mistake is shown beside the builder, and changes nothing."""

    def callback() -> None:
        with reported(lambda message: st.session_state.update({_MISTAKE: message})):
            change()

    return callback


def by_hand(settings: Comparison, recipe: str, change: Callable[[str], None]) -> None:
    """Draw the builder for a recipe, and the same recipe in words. `change` gets each new one."""
    scores, are_shipped = _scores(settings)
    if scores:
        count = len(scores.samples)

        def take_blocks() -> None:
            if blocks := st.session_state.builder.get("blocks"):
                change(order_recipes.from_blocks(Blocks(**blocks), count))

        samples = sources.data_if_here(settings.dataset, settings.revision)
        data = pictures.builder(scores, order_recipes.to_blocks(recipe, count), samples)
        _component(key="builder", data=payloads.packed(data), on_blocks_change=_trying(take_blocks))
        notes = []
        if are_shipped:
            notes.append("These are a shipped model's scores. Your blocks will be cut by those of the model here.")
        if (pictured := len(data["pictured"])) < count:
            notes.append(f"The {settings.task.words.samples} are {pictured} of the {count:,}.")
        elements.caption(notes)
    else:
        st.markdown("To build an order by hand, the forget set must be scored first. One in words needs no scores.")
        job_controls.offer(
            "Score the forget set", [Request(kind="scores", settings=settings.replace(order=[LOW_HIGH], more_bases=()))]
        )
    if mistake := st.session_state.pop(_MISTAKE, None):
        st.error(markdown(mistake))
    else:
        st.session_state["builder-words"] = recipe
    take_words = _trying(lambda: change(order_recipes.spelt(st.session_state["builder-words"])))
    st.text_input("In words", key="builder-words", max_chars=3000, help=_WORDS, on_change=take_words)


def switch() -> None:
    is_open = OPEN in st.query_params
    label, change = ("Close the builder", [{}, [OPEN]]) if is_open else ("Make your own order", [{OPEN: "yes"}])
    st.button(label, icon=":material/swap_horiz:", width="stretch", on_click=links.update_query, args=change)


def for_run(settings: Comparison) -> None:
    """Edit the last of a comparison's recipes, or add one, if the link has the builder open."""
    if OPEN not in st.query_params:
        return
    edited = next((order for order in reversed(settings.order) if order_names.recipe(order)), None)
    name, recipe = split_shown_name(edited) if edited else (USUAL_NAME, FIRST_RECIPE)
    if st.query_params[OPEN] == "another":
        taken = {order_names.label(order) for order in settings.order}
        numbered = (f"{USUAL_NAME} {number}" for number in itertools.count(2))
        edited, name = None, next(candidate for candidate in numbered if candidate not in taken)

    def put(order: str, replaced: str | None) -> None:
        orders = [*(other for other in settings.order if other != replaced), order]
        changed = with_checked_orders(options.resolve(options.to_text(settings) | {"order": orders}))
        links.update_query(links.settings_query(changed) | {OPEN: "yes"})

    def take_name() -> None:
        put(with_shown_name(" ".join(st.session_state["builder-name"].split()), recipe), edited)

    def take_list() -> None:
        if upload := st.session_state["builder-list"]:
            put(save_order_list(settings, upload.getvalue(), upload.name), None)

    with st.container(border=True):
        chart_grid.reveal("open", "builder")
        by_hand(settings, recipe, lambda changed: put(with_shown_name(name, changed), edited))
        with st.container(horizontal=True, vertical_alignment="bottom"):
            st.session_state["builder-name"] = name
            st.text_input("Its name", key="builder-name", max_chars=40, on_change=_trying(take_name), width=220)
            if edited:
                st.button("Start another order", on_click=links.update_query, args=[{OPEN: "another"}])
            with st.popover("Or upload a list"):
                st.file_uploader(
                    "Samples, first visited first",
                    key="builder-list",
                    max_upload_size=small_table.MAX_MB,
                    on_change=_trying(take_list),
                )
        if edited:
            elements.caption([f"'{order_names.label(edited)}' is among the orders. Press Launch to run it."])
        else:
            st.caption("Your first change adds this order to the comparison.")
