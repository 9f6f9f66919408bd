"""Many runs at once: the paper's claims and tables, the shipped experiments, and sweeps made here."""

import streamlit as st

from explorer.ui import links
from explorer.ui.views import sweeps

if "table" in st.query_params and st.query_params.get("view", "paper") == "paper":
    links.update_query({"view": "tables"})
links.views(sweeps.VIEWS, "experiments" if {"experiment", "axis"} & {*st.query_params} else "paper")
