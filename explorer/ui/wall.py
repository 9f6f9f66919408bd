"""Walls of pictures and maps of features, drawn in the browser by `web/scripts/pictures.js`."""

import math
from typing import NamedTuple

import streamlit as st

from explorer.answers.record import Walls
from explorer.ui import chart_grid, links, shared_cache
from explorer.web import payloads

_scene, _walls = chart_grid.component("scene"), chart_grid.component("pictures")


class Prepared(NamedTuple):
    scene: payloads.Payload
    states: payloads.Payload


def prepare(walls: Walls) -> Prepared:
    data = payloads.walls(walls)
    return Prepared(shared_cache.recent(data.key, math.inf, data.scene), data.states)


def mount(key: str, prepared: Prepared) -> None:
    def keep_in_link() -> None:
        if chosen := st.session_state[f"walls-{key}"].get("picture"):
            samples = ",".join(map(str, chosen["samples"]))
            links.update_query({"picture": samples} if samples else {}, dropping=["picture"])

    _scene(key=f"scene-{key}", data=payloads.packed(prepared.scene))
    _walls(key=f"walls-{key}", data=payloads.packed(prepared.states), on_picture_change=keep_in_link)
