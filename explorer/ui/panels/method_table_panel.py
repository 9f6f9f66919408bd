"""The table of methods for a sweep whose runs were audited."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import method_table
from explorer.errors import UserError
from explorer.ui import elements
from explorer.wording import latex
from explorer.wording import method_table as wording
from explorer.wording.escaping import markdown


def show(entries: Sequence[method_table.Entry]) -> None:
    """Show a table for each forget set. A method's name opens its runs."""
    try:
        tables = method_table.tables(entries)
    except UserError as error:
        st.warning(markdown(str(error)))
        return
    for table in tables:
        cells, title = wording.cells(table), wording.title(table)
        begun = [[entry.run.id for entry in row.entries if entry.run] for row in table.methods]
        addresses = [None] * (len(cells) - len(begun)) + [
            f"compare?runs={','.join(ids)}" if ids else None for ids in begun
        ]
        links = [[address, *[None] * (cells.shape[1] - 1)] for address in addresses]
        st.markdown(f"**{markdown(title)}.** {markdown(wording.conclusion(table))}")
        elements.table(cells, title, wording.notes(table), links=links, as_latex=latex.compact_table)
        elements.caption(wording.notes(table))
