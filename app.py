"""Navigation. Start it with `unlearning-explorer serve`, or with `streamlit run app.py` in a checkout."""

import streamlit as st

from explorer.paths import PACKAGE
from explorer.ui import chart_grid, elements, links, visitor

st.set_page_config(page_title="Unlearning Explorer", page_icon="📉", layout="wide")
# File names differ from URL paths: where they match, a cold link makes Streamlit skip this file.
page = st.navigation(
    [
        st.Page(links.TOUR, title="Tour", default=True),
        st.Page(links.RUN, title="Run", url_path="run"),
        st.Page(links.COMPARE, title="Compare", url_path="compare"),
        st.Page(links.SWEEPS, title="Sweeps", url_path="sweeps"),
        st.Page(links.THEORY, title="Theory", url_path="theory"),
    ],
    position="top",
)
st.html(PACKAGE / "web" / "style.css")
chart_grid.preload()
with elements.plain_errors():
    visitor.class_code_prompt()
    page.run()
