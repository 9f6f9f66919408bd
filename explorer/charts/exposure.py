"""How well the per-example attack does on each run, between the original models and the floor."""

from collections.abc import Sequence
from dataclasses import replace

from explorer.analysis.series import Series
from explorer.charts import style
from explorer.charts.record import Axis, Chart, Line, Look, dots
from explorer.records.audits import PerExample


def _estimate(label: str, attack: PerExample, name: str, look: Look) -> Line:
    low, high = attack.intervals[name]
    value = getattr(attack, name)
    errors = [max(high - value, value - low)]
    return dots([label.replace(" · ", "\n")], [value], replace(look, size=12), label, False, errors=errors)


def aucs(audited: Sequence[tuple[Series, PerExample]]) -> Chart:
    """Plot runs that were audited against the same reference models."""
    first = audited[0][1]
    marks = [
        _estimate("Original", first, "original_auc", Look()),
        *(_estimate(series.label, attack, "auc", style.series_look(series)) for series, attack in audited),
        _estimate("Retrained", first, "floor_auc", Look(style.PURPLE)),
    ]
    y = Axis("AUC", includes=(0.45, 1.02))
    return Chart("The per-example attack (0.5 is chance)", marks, Axis(), y, horizontal_rules=[0.5])
