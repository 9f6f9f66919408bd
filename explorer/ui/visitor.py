"""Who is asking. In a classroom that is a random token in a cookie, which no link ever carries."""

import re
import secrets

import streamlit as st
from streamlit import runtime

from explorer.jobs import classroom, client
from explorer.ui.elements import plain_errors

COOKIE = "explorer_visitor"
_SCRIPT = """
export default function ({ data }) {
  document.cookie = `${data}; path=/; max-age=86400; samesite=strict`;
}"""
_set_cookie = st.components.v2.component("cookie", js=_SCRIPT)


def _listens_to_the_network() -> bool:
    address = st.get_option("server.address") or "0.0.0.0"
    return runtime.exists() and not re.fullmatch(r"localhost|127(\.\d+){3}|::1|unix://.*", address)


def identity() -> str:
    if not classroom.is_active():
        return client.OWNER
    if "visitor" not in st.session_state:
        known = st.context.cookies.get(COOKIE, "")
        st.session_state.visitor = known if re.fullmatch("[0-9a-f]{32}", known) else secrets.token_hex(16)
    return st.session_state.visitor


def code_form(label: str, button: str) -> None:
    with st.form(label, border=False):
        typed = st.text_input(label, max_chars=40)
        if st.form_submit_button(button):
            with plain_errors():
                classroom.admit(identity(), typed)
                st.rerun()


def class_code_prompt() -> None:
    """Show, in a classroom, a place to enter the code until it has been. Any server on the network is a classroom."""
    if _listens_to_the_network() and not classroom.has_started():
        print(classroom.start(), flush=True)
    if not classroom.is_active():
        return
    with st.container(key="door"):
        _set_cookie(data=f"{COOKIE}={identity()}", key="cookie")
        if not classroom.is_admitted(identity()):
            with st.popover("Enter the class code to start runs", icon=":material/key:"):
                code_form("Class code", "Join")
