"""Methods by orders at equal forgetting. Each cell opens its runs."""

import pandas as pd
import streamlit as st

from explorer.analysis import experiments, matched_forgetting
from explorer.spec import catalog
from explorer.store import library
from explorer.ui import elements
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording.escaping import markdown


def show(table: pd.DataFrame) -> None:
    """Show the table from rows that are matched at one target, and differ in method, order, seed and base seed."""
    level, verdicts, links = table.match_forget.iloc[0], {}, {}
    for method in experiments.values(table, "method"):
        rows, label = table[table.method == method], experiments.tick_label(table, "method", method)
        verdicts[label] = matched_forgetting.verdict(matched_forgetting.curves(library.runs_from_table(rows)), level)
        links[label] = f"compare?view=equal&runs={','.join(rows.id)}"
        for order, own in rows.groupby("order"):
            links[f"{label}/{catalog.label('order', order)}"] = f"compare?runs={','.join(own.id)}"
    st.info(markdown(matched_wording.for_which_methods(verdicts)))
    cells = matched_wording.by_order("Method", verdicts)
    where = [[links.get(row if name == "Method" else f"{row}/{name}") for name in cells] for row in verdicts]
    elements.table(cells, "Methods by orders", [matched_wording.by_order_caption(verdicts)], prose=True, links=where)
    st.caption(matched_wording.by_order_caption(verdicts))
