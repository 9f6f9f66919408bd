"""Choosing the runs to compare: from a link, or from a table of all there are."""

import secrets
from functools import partial
from itertools import chain
from typing import NamedTuple

import pandas as pd
import streamlit as st

from explorer.analysis import experiments, tour
from explorer.analysis.series import MAX_COMPARED, of_one_task
from explorer.errors import UserError
from explorer.records.runs import SHIPPED, Run
from explorer.records.tables import final_forget, final_retain
from explorer.spec import catalog
from explorer.spec.comparison import title
from explorer.store import comparisons, library, local, queue
from explorer.ui import elements, links
from explorer.ui.panels import storage_panel

_FILTERS = ("source", "dataset", "model", "method", "batchnorm", "optimizer", "forget_class_name", "batch_size", "lr")
_SHOWN = [*_FILTERS[:4], "order", "proxy", *_FILTERS[4:], "match_forget", "epochs", "recipe"]
_FIGURES = ["left", "retained", "seed"]
_TITLES = {
    "forget_class_name": "Forget set",
    "left": "Forget",
    "retained": "Retain test",
    "seed": "Seeds",
}


class _Opening(NamedTuple):
    rows: pd.DataFrame
    local_ids: list[str]
    filters: dict[str, list[object]]
    ticked: set[int]
    key: str


def _linked() -> list[str]:
    return [run.strip() for run in st.query_params.get("runs", "").split(",") if run.strip()]


def _of_link() -> list[Run]:
    if len(ids := _linked()) > MAX_COMPARED:
        raise UserError(f"That is {len(ids):,} runs; the limit for one comparison is {MAX_COMPARED}.")
    return library.with_matches(of_one_task(library.runs(ids)))


def chosen() -> list[Run]:
    """Return the runs of the link; without one, the latest comparison made here, or else a shipped one."""
    if _linked():
        with elements.plain_errors():
            return _of_link()
        st.button("Show the latest runs instead", type="primary", on_click=links.update_query, args=({}, ["runs"]))
        st.stop()
    runs = comparisons.results_of_jobs(chain.from_iterable(queue.recent_launches(1))) or tour.pictured(library)
    links.update_query(links.runs_query([run.id for run in runs]))
    return runs


def _everything() -> pd.DataFrame:
    """Return one row for each series, local ones first."""
    tables = [table for table in (library.local_table(), library.shipped_table()) if len(table)]
    runs = pd.concat(tables, ignore_index=True)
    runs["method"] = list(map(catalog.method_name, runs.method, runs.schedule))
    runs["source"] = runs.id.str.startswith(SHIPPED).map({True: "shipped", False: "local"})
    runs = runs.assign(left=final_forget(runs), retained=final_retain(runs))
    runs = runs.assign(rate=runs.lr, lr=runs.lr.where(runs.match_forget.isna()))  # each seed of a match has its own
    grouped = runs.groupby(list(dict.fromkeys([*_SHOWN, *experiments.FIXED, "eval_points"])), dropna=False, sort=False)
    rows = grouped.agg({"seed": "size", "left": "mean", "retained": "mean", "id": list}).reset_index()
    return rows.assign(lr=grouped.rate.first().where(grouped.rate.nunique() == 1).to_numpy())


def _first_filters(everything: pd.DataFrame) -> dict[str, list[object]]:
    """Return the filters to open with: this machine's runs, or else the shipped ones like those on the page."""
    if (everything.source == "local").any():
        return {"source": ["local"]}
    on_the_page = everything[~everything.id.map({*_linked()}.isdisjoint)]
    fields = ("dataset", "model", "method", "forget_class_name")
    return {field: on_the_page[field].unique().tolist() for field in fields}


def _table() -> None:
    """Show the table of all runs.

    The rows stay as they were when the picker was opened, so that runs which finish cannot move the ticks. They are
    read anew once one of them has been deleted.
    """
    state = st.session_state
    if "picking" not in state or len(local.original_of_runs(state.picking.local_ids)) < len(state.picking.local_ids):
        rows = _everything()
        local_ids = list(chain.from_iterable(rows.id[rows.source == "local"]))
        state.picking = _Opening(rows, local_ids, _first_filters(rows), set(), secrets.token_hex(4))
    everything, _, first_filters, ticked, opening = state.picking
    rows, filters = everything, ""
    for column, field in zip([*st.columns(5), *st.columns(4)], _FILTERS, strict=True):
        wanted = column.multiselect(
            _TITLES.get(field, title(field)),
            experiments.values(everything.dropna(subset=field), field),
            first_filters.get(field),
            format_func=catalog.format_exact if field == "lr" else partial(catalog.label, field),
            placeholder="Any",
            key=f"filter-{opening}-{field}",
        )
        rows, filters = rows[rows[field].isin(wanted)] if wanted else rows, f"{filters}{wanted}"
    telling = [field for field in _SHOWN if field == "order" or rows[field].nunique(dropna=False) > 1]
    shown = rows[[*_FIGURES, *telling]].round({"left": 1, "retained": 1})
    for field in {*telling} & {"dataset", "model", "method", "order", "proxy", "batchnorm", "optimizer", "lr"}:
        shown[field] = shown[field].map(partial(catalog.label, field), na_action="ignore")
    # Streamlit keeps the last filter's table beneath the new one until the page is done, which would move the rest.
    picked = st.container(height=300, border=False).dataframe(
        shown.rename(columns=lambda field: _TITLES.get(field, title(field))),
        hide_index=True,
        height=300,
        on_select="rerun",
        selection_mode="multi-row",
        selection_default={"selection": {"rows": [place for place, row in enumerate(rows.index) if row in ticked]}},
        placeholder="–",
        key=f"rows-{opening}-{filters}",
    )
    ticked -= set(rows.index)
    ticked |= set(rows.index[picked.selection.rows])
    ids = [run for row in sorted(ticked) for run in everything.id[row]]
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Compare the ticked rows", type="primary", disabled=not ids):
            links.update_query(links.runs_query(ids))
        if st.button("Add them to the comparison", disabled=not ids):
            links.update_query(links.runs_query(list(dict.fromkeys(_linked() + ids))))
        hidden = len(ticked - set(rows.index))
        st.caption(f"Ticked: {len(ticked)}" + (f", of which the filters hide {hidden}." if hidden else "."))


def show() -> None:
    with st.expander("Choose runs", key="picker", on_change="rerun") as choosing:
        if choosing.open:
            _table()
            storage_panel.show()
        else:
            st.session_state.pop("picking", None)
