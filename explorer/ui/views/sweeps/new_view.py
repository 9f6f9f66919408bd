"""Starting a sweep over one setting."""

from typing import Any

import streamlit as st

from explorer.analysis import experiments, matched_forgetting
from explorer.data import datasets
from explorer.errors import UserError
from explorer.jobs import client, estimate
from explorer.parsing import options, sweepfile
from explorer.pieces.method import METHODS, PUBLISHED
from explorer.pieces.proxy import computable_proxies
from explorer.pieces.task_kinds import offered
from explorer.spec import catalog
from explorer.spec.comparison import title
from explorer.spec.settings import DEFAULTS
from explorer.store import sweeps
from explorer.ui import elements, form, links, visitor
from explorer.wording import differences

MAX_RUNS = 200  # of a sweep started on the page
# What would override an axis, or suits only one of its values.
_RESETS = {
    "lr": ["match_forget"],
    "forget_class": ["forget"],
    "method": ["lr", "ascent_dropout", "param", "hold_out_retain"],
}


def show() -> None:
    left, right = st.columns([1, 3.3], gap="medium")
    with left:
        settings, _, _ = form.settings("new")
    if settings is None:
        return
    with right:
        st.markdown(
            "Run the settings on this page for several values of one of them. A sweep gives way to single runs."
        )
        axis = st.selectbox("Vary", experiments.AXES, format_func=title)
        first, second = (datasets.describe(settings.dataset).classes * 2)[:2]
        suggested = {
            "batch_size": "4, 16, 64",
            "lr": ", ".join(catalog.format_number(settings.lr * factor) for factor in (0, 1, 3)),
            "forget_class": f"{first}, {second}",
            "forget": f"{first} then {second}, {second} then {first}, {first}+{second}",
            "method": ", ".join(name for name in offered(METHODS, settings.task) if METHODS[name].uses_lr),
            "proxy": ", ".join(computable_proxies(settings.task)),
            "match_forget": ", ".join(map(str, matched_forgetting.CURVE_TARGETS)),
        }
        key, state = f"values-{axis}", st.session_state
        state[key] = state.get(f"typed-{key}", suggested[axis])  # a suggestion follows the form; what was typed stays
        typed = st.text_input(
            "Values, separated by commas",
            max_chars=1000,
            key=key,
            on_change=lambda: state.update({f"typed-{key}": state[key]}),
        )
        values = options.values(axis, typed)
        shared: dict[str, Any] = {**links.settings_query(settings)}
        shared |= dict.fromkeys(_RESETS.get(axis, ()))
        if axis == "method" and settings.schedule == PUBLISHED:  # each method then has its authors' settings
            shared |= dict.fromkeys(("batch_size", "epochs", "optimizer", "batchnorm", "retain_weight", "eval_points"))
        fixed = (name for name in DEFAULTS if name in shared and name != axis)
        unusual = [name for name in fixed if getattr(settings, name) != DEFAULTS[name]]
        told = differences.describe_settings(settings, [name for name in unusual if name not in ("dataset", "model")])
        parts = [*(catalog.label(f, shared[f]) for f in ("dataset", "model")), f"by {title(axis).lower()}", told]
        heading = ", ".join(filter(None, parts))
        sweep = sweepfile.expand(heading, [shared | {axis: values}], options.resolve)
        if len(sweep.runs()) > MAX_RUNS:
            raise UserError(
                f"That is {len(sweep.runs()):,} runs; the page's limit is {MAX_RUNS}. Use the sweep command."
            )
        seconds = estimate.total_seconds(sweep.requests)
        forecast = f"{len(sweep.runs())} runs, roughly {estimate.format_duration(seconds)}."
        elements.caption([forecast, f"Read as: {'; '.join(values)}."])
        if st.button("Launch the sweep", type="primary"):
            jobs = client.submit(sweep.requests, visitor.identity(), background=True)
            st.switch_page(links.SWEEPS, query_params={"experiment": sweeps.add(sweep.title, jobs)})
