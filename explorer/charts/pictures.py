"""What the browser needs to draw walls and maps: a scene that is sent once, and each run's states."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image

from explorer.analysis import sample_history as analysis
from explorer.analysis import scores as score_analysis
from explorer.analysis.sample_history import SampleHistory
from explorer.charts import screen, style
from explorer.charts.record import Axis, Chart, Line
from explorer.data.datasets import Dataset, Images
from explorer.data.questions import Questions
from explorer.pieces.order import ascending_positions
from explorer.pieces.order_recipes import Blocks
from explorer.records.audits import PerExample
from explorer.records.keyed import Scores
from explorer.records.runs import collapsed
from explorer.spec import catalog

MAX_CLASSES = 4
BUILDER_PICTURES = 150
FURTHEST = 2.5  # the map's rim, in multiples of the original's reach
_DASHES = {"solid": "none", "dot": "2 3", "dash": "6 4", "longdash": "10 4", "dashdot": "7 3 2 3"}


def shown(histories: Sequence[SampleHistory]) -> np.ndarray:
    """Return the positions in the forget set that all these runs followed."""
    return reduce(np.intersect1d, (np.array(history.tracked.followed) for history in histories))


def _sheet(pictures: np.ndarray) -> dict[str, Any]:
    """Pack pictures into one image. Sides are multiples of 8, so that JPEG's blocks stay within a picture."""
    side = min(-(-pictures.shape[1] // 8) * 8, 64 if len(pictures) < 500 else 32)
    across = int(np.ceil(np.sqrt(len(pictures))))
    sheet = Image.new("RGB", (across * side, -(-len(pictures) // across) * side))
    for index, picture in enumerate(pictures):
        sheet.paste(Image.fromarray(picture).resize((side, side)), (index % across * side, index // across * side))
    kind = "png" if side == 8 else "jpeg"
    sheet.save(file := io.BytesIO(), kind, quality=88)
    address = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"sheet": address, "side": side, "across": across}


def scene(histories: Sequence[SampleHistory], scores: Scores | None, images: Images | None) -> dict[str, Any]:
    tracked, who = histories[0].tracked, shown(histories)
    rows = np.array(tracked.samples)[who]
    result: dict[str, Any] = {
        "classes": histories[0].run.classes,
        "samples": rows.tolist(),
        "labels": np.array(tracked.labels)[who].tolist(),
        "files": [images.train_files[row] for row in rows] if images and images.train_files else [],
        "mapped": np.searchsorted(who, tracked.mapped).tolist(),
        "retain_samples": tracked.retain_samples,
        "retain_labels": tracked.retain_labels,
    } | {name: [] for name in ("scores", "bins", "ranges")}
    if scores:
        histogram = score_analysis.histogram(scores)
        edges = 10**histogram.edges if histogram.logarithmic else histogram.edges
        result["scores"] = [f"{scores.values[index]:.3g}" for index in who]
        result |= {"bins": histogram.bins[who].tolist(), "ranges": [f"{a:.3g} to {b:.3g}" for a, b in pairwise(edges)]}
    if images:
        result |= _sheet(np.concatenate([images.train_images[rows], images.test_images[tracked.retain_samples]]))
    return result


def builder(scores: Scores, blocks: Blocks, data: Dataset | None) -> dict[str, Any]:
    """Return what the builder of an order shows. Its lists are by rank, and its scores go from 0 to 1."""
    bins, easy_first = score_analysis.histogram(scores), ascending_positions(np.array(scores.values))
    rows = np.array(scores.samples)[easy_first]
    evenly = np.linspace(0, len(rows) - 1, min(len(rows), BUILDER_PICTURES)).round().astype(int)
    pictured = np.union1d(evenly, np.flatnonzero(np.isin(rows, [*blocks.front, *blocks.back])))
    return {
        "id": scores.id,
        "axis": catalog.label("proxy", scores.proxy) + ", log scale" * bins.logarithmic,
        "rows": rows.tolist(),
        "places": ((bins.values[easy_first] - bins.edges[0]) / np.ptp(bins.edges)).round(4).tolist(),
        "bins": bins.bins[easy_first].tolist(),
        "binCount": score_analysis.BINS,
        "pictured": pictured.tolist(),
        "blocks": blocks._asdict(),
        "texts": [data.train[row].answer for row in rows[pictured]] if isinstance(data, Questions) else [],
    } | (_sheet(data.train_images[rows[pictured]]) if isinstance(data, Images) else {})


def _states(label: str, histories: SampleHistory, who: np.ndarray) -> dict[str, Any]:
    columns, look = np.searchsorted(histories.tracked.followed, who), style.order_look(histories.run.spec.order)

    def packed(field: str, kind: str) -> str:
        values = np.array([getattr(snapshot, field) for snapshot in histories.snapshots], kind)[:, columns]
        return base64.b64encode(values.tobytes()).decode()

    # An epoch that steps on no forget sample points at a last list of turns, which are all 0.
    visits = [histories.visit_in(epoch) for epoch in range(len(histories.starts))]
    indices = [histories.visits.index(visit) if visit else len(histories.visits) for visit in visits]
    retained = histories.retain_accuracy()
    has_collapsed = collapsed(retained[0], retained, 100 / np.count_nonzero(histories.tracked.live_counts))
    return {
        "id": histories.run.id,
        "label": label,
        "colour": look.colour,
        "dashes": _DASHES[look.dash],
        "steps": histories.steps,
        "collapsedTo": [
            round(value) if is_ruined else None for value, is_ruined in zip(retained, has_collapsed, strict=True)
        ],
        "order": np.argsort(histories.position[who]).tolist(),
        "visited": screen.numbers(histories.visited_at[who]),
        "predicted": packed("predicted", "<u2"),
        "true_class_probability": packed("true_class_probability", "u1"),
        "turns": [*(histories.turns(visit)[who].tolist() for visit in histories.visits), [0] * len(who)],
        "epochs": list(zip(histories.starts, indices, strict=True)),
    }


def walls(histories: Mapping[str, SampleHistory]) -> dict[str, Any]:
    who = shown(list(histories.values()))
    return {"runs": [_states(label, history, who) for label, history in histories.items()]}


def with_exposure(histories: Mapping[str, SampleHistory], audits: Mapping[str, PerExample]) -> dict[str, Any]:
    """Return walls that are shaded by each sample's per-example AUC, with its fits and its margin in the run."""
    result, who = walls(histories), shown(list(histories.values()))
    for run, label in zip(result["runs"], histories, strict=True):
        samples = audits[label].samples
        columns = {"auc": samples.auc, "margins": samples.margins}
        columns |= {f"unlearned_{name}": values for name, values in samples.unlearned}
        columns |= {f"retrained_{name}": values for name, values in samples.retrained}
        run["exposure"] = {name: np.array(values)[who].tolist() for name, values in columns.items()}
    return result


def with_maps(
    histories: Mapping[str, SampleHistory], axes: np.ndarray, retrained: list[list[float]] | None
) -> dict[str, Any]:
    """Return the walls, with every run's places under one projection and within one extent."""
    result, drawn = walls(histories), []
    for run, history in zip(result["runs"], histories.values(), strict=True):
        snapshots = [snapshot for snapshot in history.snapshots if snapshot.projection]
        run["mapSteps"] = [snapshot.step for snapshot in snapshots]
        drawn.append((run, np.array([analysis.projection(snapshot, history.tracked) for snapshot in snapshots]) @ axes))
    if retrained:
        result["retrained"] = {"label": "Retrained", "colour": style.PURPLE}
        drawn.append((result["retrained"], np.array([retrained]) @ axes))
    # A model that collapses can throw its features so far that the rest would be one dot.
    reach = FURTHEST * abs(drawn[0][1][0]).max()
    everything = np.concatenate([places.reshape(-1, 2) for _, places in drawn]).clip(-reach, reach)
    unit = (np.ptp(everything, axis=0).max() or 1) / 999
    for panel, places in drawn:
        panel["places"] = (places / unit).round().astype(int).tolist()
    (left, bottom), (right, top) = everything.min(0) / unit, everything.max(0) / unit
    return result | {"extent": [left, right, bottom, top]}


def by_class(histories: Mapping[str, SampleHistory], hurt: bool) -> list[Chart]:
    """Plot along each run the classes that forget samples are taken for, or the retained ones that lose most."""
    tables = {label: history.damage() if hurt else history.destinations() for label, history in histories.items()}
    peaks = {label: (-table if hurt else table).max().nlargest(MAX_CLASSES) for label, table in tables.items()}
    named = {label: peak.index[peak > 0].tolist() for label, peak in peaks.items()}
    every = sorted({class_index for own in named.values() for class_index in own})
    values = np.concatenate([table.to_numpy().ravel() for table in tables.values()])
    y_title = "Change in accuracy (points)" if hurt else "Share of forget samples (%)"
    y = Axis(y_title, (float(values.min()) - 2, float(values.max()) + 2))
    charts = []
    for label, table in tables.items():
        classes, steps = histories[label].run.classes, table.index.tolist()
        looks = {index: style.class_look(every.index(index)) for index in named[label]}
        lines = [
            Line(steps, table[index], look, classes[index], id=f"class-{index}", steps=steps)
            for index, look in looks.items()
        ]
        marks = [replace(line, markers=True, max_markers=8) for line in lines]
        title = f"{label}: {'who was hurt' if hurt else 'where they went'}"
        charts.append(Chart(title, marks, Axis("Step"), y, height=250))
    return charts
