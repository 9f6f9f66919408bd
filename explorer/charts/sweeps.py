"""Orders against one setting. A click on a point or a cell opens its runs in Compare."""

import textwrap
from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from explorer.analysis.series import MAX_COMPARED
from explorer.charts import style
from explorer.charts.record import Axis, Chart, HeatMap, Line, Tooltip, dots
from explorer.pieces.order import HIGH_LOW, LOW_HIGH, SHUFFLES
from explorer.pieces.task_kinds import task_named
from explorer.spec import catalog
from explorer.spec.comparison import title

TICK_WIDTH = 21  # characters
_NEUTRAL = "#F2F2F2"


def _two_lines(tick: str) -> str:
    return tick.replace(" (", "\n(")


def _link(runs: list[str]) -> str:
    return f"compare?runs={','.join(runs[:MAX_COMPARED])}"


def _measure_title(summary: pd.DataFrame, measure: str) -> str:
    if not (task := task_named(summary.task.iloc[0])).has_test_split:
        return f"{measure.capitalize()} {task.words.measure}"
    splits = " or -".join(summary.split.unique()) if measure == "forget" else "test"
    return f"{measure.capitalize()}-{splits} accuracy"


def lines(summary: pd.DataFrame, field: str, measure: str) -> Chart:
    """Plot the mean ± standard deviation over seeds, from the rows of `experiments.summarize_by`."""
    marks = [
        Line(
            [_two_lines(tick) for tick in rows.tick],
            rows[measure],
            replace(style.order_look(order), size=11),
            catalog.label("order", order),
            in_legend=summary["order"].nunique() > 1,
            joined=field in ("batch_size", "lr"),
            markers=True,
            errors=rows[f"{measure}_sd"],
            tooltip=Tooltip("%{y:.1f} (seeds: %{customdata})", rows.seeds.tolist()),
            links=[_link(runs) for runs in rows.runs],
        )
        for order, rows in summary.groupby("order", sort=False)
    ]
    x = Axis(title(field), categories=[_two_lines(tick) for tick in summary.tick.unique()])
    words = task_named(summary.task.iloc[0]).words
    y = style.percent_axis(words.forget) if measure == "forget" else style.retain_axis(summary.retain, words.retain)
    return Chart(_measure_title(summary, measure), marks, x, y, height=340)


def each_run(ends: Mapping[str, Mapping[str, Collection[float]]], across: str, heading: str, measure: str) -> Chart:
    """Plot a dot for each run, from its figures by their place on the axis and then by order."""
    marks = []
    for order in dict.fromkeys(order for by_order in ends.values() for order in by_order):
        x = [textwrap.fill(tick, TICK_WIDTH) for tick, by_order in ends.items() for _ in by_order.get(order, ())]
        y = [value for by_order in ends.values() for value in by_order.get(order, ())]
        look = replace(style.order_look(order), size=9 if order in SHUFFLES else 12, opacity=0.8)
        marks.append(dots(x, y, look, catalog.label("order", order), tooltip=Tooltip("%{y:.1f}")))
    x_axis = Axis(across, categories=[textwrap.fill(tick, TICK_WIDTH) for tick in ends])
    return Chart(heading, marks, x_axis, style.retain_axis([y for mark in marks for y in mark.y], measure), height=340)


def _heat_map(
    grid: pd.DataFrame, runs: pd.DataFrame, colours: list[str], limits: tuple[float, float] | None
) -> HeatMap:
    links = runs.map(lambda ids: _link(ids) if isinstance(ids, list) else "").to_numpy().tolist()
    ticks = [_two_lines(tick) for tick in grid.columns]
    return HeatMap(ticks, list(grid.index), grid.to_numpy(float), colours, limits, links)


def _height(grid: pd.DataFrame) -> int:
    return max(220, 90 + 30 * len(grid))


def accuracies(summary: pd.DataFrame, field: str, measure: str) -> Chart:
    grid, runs = (
        summary.pivot(index="order", columns="tick", values=values)
        .reindex(summary["order"].unique(), columns=summary.tick.unique())
        .rename(lambda order: catalog.label("order", order))
        for values in (measure, "own")
    )
    cells = _heat_map(grid, runs, [_NEUTRAL, "#9488EE"], (0, 100))  # pale throughout, so that every figure can be read
    return Chart(f"{_measure_title(summary, measure)} (%)", [cells], Axis(title(field)), Axis(), height=_height(grid))


def gaps(grid: pd.DataFrame, runs: pd.DataFrame, field: str, other: str) -> Chart:
    colours = [style.order_look(LOW_HIGH).colour, _NEUTRAL, style.order_look(HIGH_LOW).colour]
    cells = _heat_map(grid, runs, colours, None)
    heading = "How much more High → Low forgets than Low → High (points)"
    return Chart(heading, [cells], Axis(title(field)), Axis(title(other)), height=_height(grid))
