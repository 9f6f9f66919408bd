"""Many runs at once: the paper's claims and tables, the shipped experiments, and sweeps made here."""

import streamlit as st

from explorer.ui import links
from explorer.ui.views import sweeps

links.views(sweeps.VIEWS, "experiments" if {"experiment", "axis"} & {*st.query_params} else "paper")
