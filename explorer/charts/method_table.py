"""The figures beside the table of methods."""

import textwrap
from dataclasses import replace

from explorer.analysis.method_table import Case, MethodTable, Row
from explorer.charts import style
from explorer.charts.record import Axis, Chart, Line, Look, Ranking, Tooltip, dots
from explorer.wording.method_names import row_names

POINTS_BELOW = 10  # that the axis reaches under the lowest row. A trial that ruins the model leaves the chart


def average_gaps(table: MethodTable) -> Chart:
    """Plot each row's average gap to Retrain, the smallest first."""
    gaps = {name: table.average_gap(row) for row, name in row_names(table).items() if row is not table.retrain}
    known = dict(sorted(((name, gap) for name, gap in gaps.items() if gap is not None), key=lambda item: item[1]))
    names = [textwrap.fill(name, 22) for name in known]
    bars = Ranking(names, list(known.values()), Look(style.PURPLE))
    x = Axis("Points", (0, 1.15 * max(1, *known.values())))
    return Chart("Average gap to Retrain (lower is better)", [bars], x, Axis(), height=70 + 16 * bars.lines_needed)


def _trials(row: Row, name: str, look: Look) -> list[Line]:
    """Return a line through each case's tuning trials, from the weakest to the strongest."""
    lines = []
    for search in {Case.of(entry.spec): entry.tuning for entry in row.entries if entry.tuning}.values():
        ends = [(trial.forget_acc, trial.retain_acc, trial) for trial in search.trials]
        # Trials go up until one is too strong, or down until one is too weak, and then halve the bracket.
        by_strength = [end for end in ends if end[2].too_weak] + [end for end in reversed(ends) if not end[2].too_weak]
        if finite := [(x, y) for x, y, _ in by_strength if x is not None and y is not None]:
            across, up = zip(*finite, strict=True)
            tooltip = Tooltip("a trial: %{x:.1f}, %{y:.1f}")
            lines.append(Line(across, up, replace(look, width=1.5, opacity=0.7), name, False, tooltip=tooltip))
    return lines


def trade_off(table: MethodTable) -> Chart:
    """Plot retain against forget accuracy: each row as a point, and each tuned method's trials as a line."""
    looks = {table.original: Look(symbol="circle"), table.retrain: Look("#D55E00", symbol="star", size=15)}
    looks |= {row: replace(style.class_look(rank), size=10) for rank, row in enumerate(table.methods)}
    curves, points, words = [], [], table.task.words
    forget, retain = (table.compared(measures)[0] for measures in ("forgetting", "damage"))
    for row, name in row_names(table).items():
        if row in looks and row.figures:
            ends = [row.figures[forget].mean], [row.figures[retain].mean]
            points.append(dots(*ends, looks[row], name, tooltip=Tooltip("%{x:.1f}, %{y:.1f}")))
            curves += _trials(row, name, looks[row])
    low = min(point.y[0] for point in points) - POINTS_BELOW
    limits = (max(-3, low), min(101, max(max(line.y) for line in (*curves, *points)) + 2))
    y = style.percent_axis("retain-train accuracy" if table.task.has_test_split else words.retain, limits)
    title = "Forgetting against retaining" + " (lines: tuning trials)" * bool(curves)
    return Chart(title, [*curves, *points], style.percent_axis(words.forget_train), y, height=340)
