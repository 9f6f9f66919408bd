"""The data of the components in `scripts/`, as JSON. Streamlit passes bytes on as they are, for all viewers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from explorer.analysis import sample_history, series
from explorer.answers.record import Walls
from explorer.charts import answer_wall, pictures, screen
from explorer.charts.record import Chart, Line
from explorer.data import sources
from explorer.data.datasets import Images
from explorer.data.questions import Questions
from explorer.identity import digest
from explorer.records.keyed import Scores
from explorer.store import library
from explorer.wording import sample_history as wording

LIVE_FRAMES = 12
Payload = dict[str, Any]


def packed(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def chart_grid(
    figures: Sequence[Chart],
    plotly_url: str,
    revision: str = "",
    columns: int = 2,
    play: bool | None = None,
    led: bool = False,
    caption: str = "",
) -> Payload:
    """Zoom and legend choices last while `revision` does. With `play` there is a player; if true, it starts itself.

    If `led`, the charts follow the player of the page's walls instead.
    """
    lines = [mark for mark in figures[0].marks if isinstance(mark, Line)] if figures and play is not None else []
    steps = sorted({step for line in lines for step in line.steps}) or None
    drawn = [screen.figure(chart) for chart in figures]
    player = {"steps": steps, "autoplay": play, "led": led, "caption": caption}
    return {"figures": drawn, "revision": revision, "columns": columns, "plotly": plotly_url} | player


class WallData(NamedTuple):
    key: str  # of the scene
    scene: Callable[[], Payload]  # the pictures, which are slow to pack and stay the same
    states: Payload


def _states(walls: Walls) -> tuple[dict[str, object], list[str]]:
    every = list(walls.histories.values())
    if walls.exposure:
        return pictures.with_exposure(walls.histories, walls.exposure), []
    if not walls.maps:
        return pictures.walls(walls.histories), []
    audits = (library.audit(history.run.id) for history in every)
    retrained = next((audit.retrained_projection for audit in audits if audit and audit.retrained_projection), None)
    axes, kept = sample_history.shared_map(every)
    return pictures.with_maps(walls.histories, axes, retrained), wording.maps(every, kept, bool(retrained))


def _wall_of_text(shown: Walls, scores: Scores | None, questions: Questions | None) -> tuple[Payload, list[str]]:
    every = list(shown.histories.values())
    audits = filter(None, (library.audit(history.run.id) for history in every))
    retrained = next((audit.retrained_answers for audit in audits if audit.retrained_answers), [])
    text = answer_wall.wall(shown.histories, scores, questions, retrained)
    return {"text": text}, wording.wall_of_text(every, text["forgetCount"], scores)


def walls(shown: Walls, with_samples: bool = True) -> WallData:
    """Without a player, walls show little but their latest state."""
    if shown.play is None:
        thinned = {label: history.thinned(LIVE_FRAMES) for label, history in shown.histories.items()}
        shown = replace(shown, histories=thinned)
    every = list(shown.histories.values())
    steps = None if shown.play is None else sorted({step for history in every for step in history.steps})
    player = {"steps": steps, "autoplay": shown.play, "revision": digest([history.run.id for history in every])}
    left_out = [wording.left_out(shown.left_out)] if shown.left_out else []
    typical, tracked = series.representative([history.run for history in every]), every[0].tracked
    data = sources.data_of_run(typical) if with_samples else None
    scores = library.scores_for_display(typical)
    if tracked.answers:
        states, notes = _wall_of_text(shown, scores, data if isinstance(data, Questions) else None)
        notes += [] if data else [wording.NO_TEXT if with_samples else wording.TEXT_LEFT_OUT]
        return WallData("", dict, states | player | {"caption": " ".join([*notes, *left_out])})
    who = pictures.shown(every)
    images = data if isinstance(data, Images) else None
    facts = typical.classes, tracked.samples, who.tolist(), tracked.retain_samples, scores and scores.id, bool(images)
    key, (states, about_maps) = digest(typical.provenance.fingerprint, *facts), _states(shown)
    notes = [*wording.walls(every, len(who), bool(shown.exposure)), *about_maps, *left_out]
    notes += [] if images else [wording.NO_IMAGES if with_samples else wording.IMAGES_LEFT_OUT]
    states |= player | {"scene": key, "caption": " ".join(notes)}
    return WallData(key, lambda: pictures.scene(every, scores, images) | {"key": key}, states)
