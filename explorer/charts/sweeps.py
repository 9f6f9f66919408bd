"""Orderings against one setting."""

import pandas as pd

from explorer.analysis.series import MAX_COMPARED
from explorer.charts import style
from explorer.charts.style import Figure, Trace, axis, figure
from explorer.spec import catalog
from explorer.spec.orders import HIGH_LOW, LOW_HIGH, ORDERS
from explorer.spec.settings import title
from explorer.wording import escaping


def _tick(tick: str) -> str:
    return escaping.plotly(tick).replace(" (", "<br>(")


def _link(runs: list[str]) -> str:
    return f"compare?runs={','.join(runs[:MAX_COMPARED])}"


def _measured(along: pd.DataFrame, measure: str) -> str:
    splits = " or -".join(along.split.unique()) if measure == "forget" else "test"
    return f"{measure.capitalize()}-{splits} accuracy"


def lines(along: pd.DataFrame, field: str, measure: str) -> Figure:
    """Mean ± standard deviation over seeds. `meta.links` leads from each point to its runs in Compare."""
    traces = [
        {"type": "scatter", "x": list(map(_tick, rows.tick)), "y": style.numbers(rows[measure])}
        | style.ordering(order)
        | {
            "mode": "lines+markers" if field in ("batch_size", "lr") else "markers",
            "marker": style.ordering(order)["marker"] | {"size": 11},
            "error_y": {
                "array": style.numbers(rows[f"{measure}_sd"]),
                "thickness": 1,
                "color": ORDERS[order].colour,
            },
            "customdata": rows.seeds.tolist(),
            "hovertemplate": "%{y:.1f} (seeds: %{customdata})",
            "meta": {"links": list(map(_link, rows.runs))},
        }
        for order, rows in along.groupby("order", sort=False)
    ]
    x = axis(title(field), type="category", categoryarray=list(map(_tick, along.tick.unique())))
    y = axis(style.FORGET, range=style.PERCENT) if measure == "forget" else style.retain_axis(along.retain)
    return figure(_measured(along, measure), traces, x, y, height=340)


def _heat_map(heading: str, grid: pd.DataFrame, runs: pd.DataFrame, x: str, y: str, **colours: object) -> Figure:
    cells = {"x": list(map(_tick, grid.columns)), "y": list(map(escaping.plotly, grid.index))}
    trace: Trace = {
        "type": "heatmap",
        "z": [style.numbers(row) for row in grid.to_numpy(float)],
        "texttemplate": "%{z:.0f}",
        "textfont": {"color": "black"},
    }
    trace |= {
        "meta": {"links": runs.map(lambda ids: _link(ids) if isinstance(ids, list) else "").to_numpy().tolist()},
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "%{z:.1f}<extra></extra>",
        "hoverongaps": False,
    }
    axes = axis(x, type="category", showgrid=False), axis(y, type="category", showgrid=False, autorange="reversed")
    return figure(heading, [trace | cells | colours], *axes, height=max(220, 90 + 30 * len(grid)))


def accuracies(along: pd.DataFrame, field: str, measure: str) -> Figure:
    grid, runs = (
        along.pivot(index="order", columns="tick", values=values)
        .reindex(along["order"].unique(), columns=along.tick.unique())
        .rename(lambda order: catalog.label("order", order))
        for values in (measure, "own")
    )
    scale = [[0, "#F2F2F2"], [1, "#9488EE"]]  # pale throughout, so that every figure can be read
    return _heat_map(
        f"{_measured(along, measure)} (%)", grid, runs, title(field), "", colorscale=scale, zmin=0, zmax=100
    )


def gaps(grid: pd.DataFrame, runs: pd.DataFrame, field: str, other: str) -> Figure:
    scale = [[0, ORDERS[LOW_HIGH].colour], [0.5, "#F2F2F2"], [1, ORDERS[HIGH_LOW].colour]]
    heading = "How much more High → Low forgets than Low → High (points)"
    return _heat_map(heading, grid, runs, title(field), title(other), colorscale=scale, zmid=0)
