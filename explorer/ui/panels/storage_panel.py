"""Bundles in and out, and freeing space. Only the owner can change what is stored."""

import io
from collections.abc import Callable, Sequence

import streamlit as st

from explorer.analysis.series import MAX_COMPARED
from explorer.data import datasets
from explorer.jobs import client, data_removal, removal
from explorer.records.runs import FINAL, Run, ids
from explorer.store import bundles
from explorer.ui import elements, links, visitor
from explorer.wording.escaping import markdown

MAX_UPLOAD_MB = 200


def bundle(runs: Sequence[Run], title: str | None = None) -> bytes:
    bundles.write(file := io.BytesIO(), [run for run in runs if run.status in FINAL], title)
    return file.getvalue()


def _confirmed(label: str, key: str, losses: Callable[[], list[str]]) -> bool:
    with st.popover(label, key=key, on_change="rerun") as asking, elements.plain_errors():
        if asking.open:
            st.warning(markdown(" ".join(losses())))
            return st.button("Yes, for good", key=f"{key}-yes")
    return False


def delete(runs: Sequence[Run]) -> None:
    own = [run for run in runs if not run.shipped]
    may_delete = own and visitor.identity() == client.OWNER
    if may_delete and _confirmed("Delete these runs", f"delete-{ids(own)}", lambda: removal.describe_run_deletion(own)):
        removal.delete_runs(own)
        st.toast(f"Deleted: {len(own)}.")
        st.switch_page(links.COMPARE, query_params={})


def show() -> None:
    if visitor.identity() != client.OWNER:
        return
    section = st.expander("Import a bundle, or remove a dataset", key="storage", on_change="rerun")
    with section as opened, elements.plain_errors():
        if not opened.open:
            return
        upload = st.file_uploader("A bundle of runs", "zip", max_upload_size=MAX_UPLOAD_MB)
        if upload and st.button("Import", type="primary"):
            taken = bundles.import_bundle(bundles.read(upload))
            st.toast(str(taken))
            if taken.sweep:
                st.switch_page(links.SWEEPS, query_params={"experiment": taken.sweep})
            links.update_query(links.runs_query(taken.ids[:MAX_COMPARED]))
        if stored := [name for name in datasets.names() if name != "digits" and datasets.paths(name)]:
            name = st.selectbox("Dataset on this machine", stored)
            if _confirmed("Remove it", f"remove-{name}", lambda: data_removal.describe(name)):
                data_removal.remove(name)
                st.toast(markdown(f"Removed {name}."))
                st.rerun()
