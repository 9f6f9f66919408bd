"""Walls of pictures and maps of features, drawn in the browser by `scripts/pictures.js`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import streamlit as st

from explorer.analysis import sample_history as analysis
from explorer.analysis import series
from explorer.analysis.sample_history import SampleHistory
from explorer.charts import pictures
from explorer.data import sources
from explorer.records import Run
from explorer.spec.identity import digest
from explorer.store import library
from explorer.ui import chart_grid, shared_cache
from explorer.wording import sample_history as wording
from explorer.wording.escaping import markdown

LIVE_FRAMES = 12
_scene, _walls = chart_grid.component("scene"), chart_grid.component("player", "wall", "pictures")


class Prepared(NamedTuple):
    scene: bytes
    states: bytes
    caption: str


def recorded(runs: Sequence[Run], latest: bool = False) -> dict[str, SampleHistory]:
    """Return those of the runs that can stand side by side and have pictures, by their labels."""
    chosen = analysis.side_by_side(runs, latest) if runs else {}
    found = {each.run.id: each for each in analysis.load(list(chosen.values()))}
    return {label: found[run.id] for label, run in chosen.items() if run.id in found}


def _with_maps(histories: Mapping[str, SampleHistory]) -> tuple[dict[str, Any], list[str]]:
    every = list(histories.values())
    audits = (library.audit(each.run.id) for each in every)
    retrained = next((audit.retrained_places for audit in audits if audit and audit.retrained_places), None)
    axes, kept = analysis.shared_map(every)
    return pictures.with_maps(histories, axes, retrained), wording.maps(every, kept, bool(retrained))


def prepare(histories: Mapping[str, SampleHistory], play: bool | None, maps: bool = False) -> Prepared:
    """Encode the walls. `play` is as for a chart grid; without a player they show little but their latest state."""
    if play is None:
        histories = {
            label: replace(each, snapshots=each.snapshots[:: -1 - len(each.snapshots) // LIVE_FRAMES][::-1])
            for label, each in histories.items()
        }
    every = list(histories.values())
    typical = series.representative([each.run for each in every])
    scores, images = (
        library.scores_for_display(typical),
        sources.images_of_run(typical.spec.dataset, typical.provenance.fingerprint),
    )
    tracked, who = every[0].tracked, pictures.shown(every)
    key = digest(
        typical.provenance.fingerprint,
        typical.classes,
        tracked.samples,
        who.tolist(),
        tracked.bystanders,
        scores and scores.id,
        bool(images),
    )
    states, about_maps = _with_maps(histories) if maps else (pictures.walls(histories), [])
    steps = None if play is None else sorted({step for each in every for step in each.steps})
    states |= {"scene": key, "steps": steps, "autoplay": play, "revision": digest([each.run.id for each in every])}
    notes = wording.walls(every, len(who), pictured=bool(images)) + about_maps
    scene = shared_cache.recent(
        key, math.inf, lambda: chart_grid.packed(pictures.scene(every, scores, images) | {"key": key})
    )
    return Prepared(scene, chart_grid.packed(states), " ".join(notes))


def mount(prepared: Prepared) -> None:
    _scene(key="scene", data=prepared.scene)
    _walls(key="walls", data=prepared.states)
    st.caption(markdown(prepared.caption))
