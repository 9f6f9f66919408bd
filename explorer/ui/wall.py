"""Walls of pictures and maps of features, drawn in the browser by `scripts/pictures.js`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import streamlit as st

from explorer.analysis import fates as analysis
from explorer.analysis import series
from explorer.analysis.fates import Fates
from explorer.charts import pictures
from explorer.data import sources
from explorer.records import Run
from explorer.spec.identity import digest
from explorer.store import library
from explorer.ui import board, shared
from explorer.wording import fates as wording
from explorer.wording.escaping import markdown

LIVE_FRAMES = 12
_scene, _walls = board.component("scene"), board.component("player", "wall", "pictures")


class Prepared(NamedTuple):
    scene: bytes
    states: bytes
    caption: str


def recorded(runs: Sequence[Run], latest: bool = False) -> dict[str, Fates]:
    """Those of the runs that can stand side by side and have pictures, by their labels."""
    chosen = analysis.side_by_side(runs, latest) if runs else {}
    found = {each.run.id: each for each in analysis.of(list(chosen.values()))}
    return {label: found[run.id] for label, run in chosen.items() if run.id in found}


def _with_maps(fates: Mapping[str, Fates]) -> tuple[dict[str, Any], list[str]]:
    every = list(fates.values())
    audits = (library.audit(each.run.id) for each in every)
    retrained = next((audit.retrained_places for audit in audits if audit and audit.retrained_places), None)
    axes, kept = analysis.shared_map(every)
    return pictures.with_maps(fates, axes, retrained), wording.maps(every, kept, bool(retrained))


def prepare(fates: Mapping[str, Fates], play: bool | None, maps: bool = False) -> Prepared:
    """`play` is as for a board. Without a player the walls show their latest state, and little of the way there."""
    if play is None:
        fates = {
            label: replace(each, frames=each.frames[:: -1 - len(each.frames) // LIVE_FRAMES][::-1])
            for label, each in fates.items()
        }
    every = list(fates.values())
    lead = series.lead([each.run for each in every])
    scores, images = library.scores_beside(lead), sources.of_run(lead.spec.dataset, lead.provenance.fingerprint)
    cast, who = every[0].cast, pictures.shown(every)
    key = digest(
        lead.provenance.fingerprint,
        lead.classes,
        cast.samples,
        who.tolist(),
        cast.bystanders,
        scores and scores.id,
        bool(images),
    )
    states, about_maps = _with_maps(fates) if maps else (pictures.walls(fates), [])
    steps = None if play is None else sorted({step for each in every for step in each.steps})
    states |= {"scene": key, "steps": steps, "autoplay": play, "revision": digest([each.run.id for each in every])}
    notes = wording.walls(every, len(who), pictured=bool(images)) + about_maps
    scene = shared.recent(key, math.inf, lambda: board.packed(pictures.scene(every, scores, images) | {"key": key}))
    return Prepared(scene, board.packed(states), " ".join(notes))


def mount(prepared: Prepared) -> None:
    _scene(key="scene", data=prepared.scene)
    _walls(key="walls", data=prepared.states)
    st.caption(markdown(prepared.caption))
