"""One claim beside one picture, which is how every page opens."""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from explorer.answers.record import Answer
from explorer.ui import chart_grid, elements, wall
from explorer.web import markup
from explorer.wording.escaping import markdown

PICTURE_HEIGHT = 340


def claim(answer: Answer) -> None:
    st.subheader(markdown(answer.claim), anchor=False)
    if answer.details:
        st.markdown(markdown(" ".join(answer.details)))


def show(key: str, answer: Answer, revision: str = "") -> DeltaGenerator:
    """Returns the place under the claim, for controls and ways on."""
    tables, has_wall_alone = list(answer.tables), answer.walls and not (answer.picture or answer.tables)
    words, picture = (st.container(), st.container()) if has_wall_alone else st.columns([3, 7], gap="medium")
    with words:
        claim(answer)
    with picture:
        if answer.picture:
            charts = [replace(chart, height=max(chart.height, PICTURE_HEIGHT)) for chart in answer.picture]
            chart_grid.show(key, charts, revision, play=answer.play)
        elif tables:
            elements.table(tables.pop(0))
        elements.caption(answer.notes)
    if answer.walls:
        wall.mount(key, wall.prepare(answer.walls))
    if answer.strips:
        st.html(markup.strips(answer.strips))
    for table in tables:
        elements.table(table)
    return words
